(() => {
"use strict";
const { h, draw } = coficot;
const [form, lookup] = document.forms;
const { question, route, strategy, effort, key, ask, stop } = form.elements;
const [status, waves, reply, trace] =
  ["status", "waves", "reply", "trace"].map((id) => document.getElementById(id));

function tell(text, tone = "quiet") {
  status.textContent = text;
  status.className = tone;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

function row(name, ...arrivals) {
  waves.append(h("li", {}, h("span.quiet", {}, name), h("span.arrivals", {}, arrivals)));
}

function show({ wave, chain, round, choices, error, usage, coficot: facts }) {
  if (error) throw new Error(error.message);
  if (wave) row(`${wave.role} × ${wave.size}`);
  if (round) row(`round ${round.number}`, h(`span.label.${round.label}`, {}, round.label));
  if (chain) {
    const parent = chain.parent && h("span.quiet", {}, `${chain.parent} → `);
    const arrival = h("span.arrival", { title: `chain ${chain.id}` }, parent, chain.answer ?? "no answer");
    waves.lastChild.lastChild.append(arrival);
  }
  reply.append(choices?.[0]?.delta.content ?? "");
  if (!facts) return;
  const tokens = `${usage.total_tokens.toLocaleString("en")} tokens`;
  if (facts.view) {
    reply.replaceChildren();
    draw(trace, facts.view, { question: false });
    tell(`Voted on, for ${tokens}.`);
  } else {
    tell(`Passed through in one call (${facts.reason.replace("_", " ")}), for ${tokens}.`);
  }
}

async function call(path, options = {}) {
  const headers = { "content-type": "application/json", ...(key.value && { authorization: `Bearer ${key.value}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const { error } = await response.json();
  if (error.code !== "invalid_api_key") throw new Error(error.message);
  document.getElementById("key").hidden = false;
  key.focus();
  throw new Error("This server needs an API key.");
}

async function solve(signal) {
  const body = JSON.stringify({
    messages: [{ role: "user", content: question.value }],
    stream: true,
    coficot: { route: route.value, strategy: strategy.value || null, effort: effort.value || null },
  });
  for await (const event of events(await call("playground", { method: "POST", signal, body }))) show(event);
}

function textOf({ content }) {
  return Array.isArray(content) ? content.map((part) => part.text ?? `[${part.type}]`).join("\n") : content ?? "";
}

async function openStored() {
  const id = lookup.elements.request.value.trim();
  for (const part of [waves, reply, trace]) part.replaceChildren();
  try {
    const kept = await (await call(`traces/${encodeURIComponent(id)}?view`)).json();
    for (const message of kept.messages ?? []) row(message.role, h("span.message", {}, textOf(message)));
    if (kept.view) draw(trace, kept.view, { question: false });
    else reply.append(kept.reply ?? "", kept.tool_calls?.length ? JSON.stringify(kept.tool_calls) : "");
    const end = kept.error ? `Failed with ${kept.status} (${kept.error})` : kept.route === "vote" ? "Voted on" : "Passed through";
    tell(`${end} at ${kept.time}, for ${(kept.prompt_tokens + kept.completion_tokens).toLocaleString("en")} tokens.`);
  } catch (error) {
    tell(error.message, "wrong");
  }
}

lookup.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!ask.hidden) openStored();
});
lookup.elements.request.value = new URLSearchParams(location.search).get("trace") ?? "";
if (lookup.elements.request.value) openStored();

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (ask.hidden) return;
  const asking = new AbortController();
  stop.onclick = () => asking.abort();
  for (const part of [waves, reply, trace]) part.replaceChildren();
  [ask.hidden, stop.hidden] = [true, false];
  tell("Working…");
  try {
    await solve(asking.signal);
  } catch (error) {
    if (asking.signal.aborted) tell("Stopped.");
    else tell(error.message, "wrong");
  }
  [ask.hidden, stop.hidden] = [false, true];
});

question.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
})();
