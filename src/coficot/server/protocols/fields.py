"""The request fields that go upstream as they came, by their names in Chat Completions.

Only known fields do, since gateways and servers have others that name an address, a fallback model
or an adapter's file.
"""

from coficot.backends.remote.quirks import THINKING_SWITCHES

BOOKKEEPING = {
    *("user", "metadata", "store", "service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("cache_prompt", "cache_salt", "cache_control"),
}
"""Fields that change no reply."""
TOOLS = {"tools", "tool_choice", "parallel_tool_calls"}
NEEDS_ONE_CALL = {
    *("logprobs", "top_logprobs", "audio", "modalities", "prediction", "web_search_options"),
    *("functions", "function_call", "moderation"),
}
"""Fields that affect parts of a reply that a chain does not keep, so no vote can honour them."""
THINKING = {
    *THINKING_SWITCHES,
    *("include_reasoning", "reasoning_format", "separate_reasoning", "verbosity"),
}
GUIDED_OUTPUT = {
    *("guided_json", "guided_choice", "guided_regex", "guided_grammar", "structured_outputs"),
    *("json_schema", "grammar", "regex", "ebnf"),
}
"""vLLM's, llama-server's and SGLang's own ways to constrain a reply."""
SAMPLING = {
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty"),
    *("logit_bias", "top_k", "min_p", "top_a", "typical_p", "min_tokens", "stop_token_ids"),
    *("skip_special_tokens", "safe_prompt"),
}
FORWARDED = frozenset(
    {"response_format"} | BOOKKEEPING | TOOLS | NEEDS_ONE_CALL | THINKING | GUIDED_OUTPUT | SAMPLING
)
