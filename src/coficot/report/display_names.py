"""The words that every view shows for stop reasons, roles and kinds of confidence."""

from coficot.records import Role, StopReason

STOP_REASONS: dict[StopReason, str] = {
    "all_sampled": "all k chains were sampled",
    "settled": "more samples were unlikely to change the answer",
    "hopeless": "the samples that were left would hardly have helped",
    "easy": "the triage found it Easy, so the vote decided",
    "converged": "the pool converged",
    "nothing_flagged": "no chain had a flagged step",
    "rounds_spent": "its rounds of refinement were used up",
    "budget": "a budget was reached",
    "backend_failed": "a model or scorer failed, so the chains so far decided",
    "returned": "the strategy was done",
    "probabilities": "the model's probabilities stood for the whole vote",
    "passed": "an answer passed the check",
    "all_rejected": "the check rejected every answer",
}

ROLES: dict[Role, str] = {
    "sampling": "sampling",
    "embedding": "embedding",
    "triage": "triage",
    "repair": "repair",
    "outcome_scoring": "outcome scoring",
    "step_scoring": "step scoring",
    "escalation": "escalation",
}

CONFIDENCE_OF = {
    "matching_full_vote": "to match an endless vote",
    "being_right": "to be right",
    "model_probability": "by the model's own probabilities",
    "passed_check": "as far as the check can tell",
}

STAGE_NAMES = {
    "people": "people",
    "learner": "the learner",
    "one_call": "one call",
    "strategy": "reasoning and more samples",
    "stronger": "the stronger model",
}
ROW_STATUSES = {
    "learned": "answered with no call",
    "escalated": "answered by the stronger model",
    "reviewed": "reviewed by a person",
    "unanswered": "with no valid answer",
    "failed": "failed",
    "not_tried": "not tried yet",
    "empty": "with nothing to ask about",
}
