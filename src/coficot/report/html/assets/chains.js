// One chain, and a refined chain beside its parent. `view` is made by `draw`.

function answerOf(view, { answer, key, check }, right = view.rightKeys?.includes(key)) {
  if (answer === null) return h("span.quiet", {}, check === "rejected" ? "rejected" : "no answer");
  return h("span.answer", {}, rich(view.payload, answer), view.rightKeys &&
    h(right ? "span.right" : "span.wrong", { role: "img", "aria-label": right ? "right" : "wrong" },
      right ? "✓" : "✗"));
}

function steps(view, chain, from = 0, to = chain.steps.length, tone = "") {
  const shown = chain.steps.slice(from, to);
  const scored = shown.some(([, score]) => score !== null);
  return h("ol.steps", {}, shown.map(([text, score, critique], at) => {
    const flagged = view.rejected.has(`${chain.id}/${from + at}`);
    return h(flagged ? "li.rejected" : tone ? `li.${tone}` : "li", {},
      h("span.number", {}, from + at + 1),
      h(".prose", {}, rich(view.payload, text), critique && !tone && h("p.critique", { dir: "auto" }, critique)),
      scored && h("span.score", { title: "step score" }, score !== null && [score.toFixed(2), meter(score)]));
  }));
}

function chainView(view, chain) {
  const facts = [
    chain.source && `by ${chain.source}`,
    chain.score !== null && `score ${chain.score.toFixed(2)}`,
    counted(chain.tokens, "token"),
    chain.thinkingTokens && `${count(chain.thinkingTokens)} of them thinking`,
    chain.origin && `refined from ${chain.origin.parent}`,
    chain.check === "passed" && "passed the check",
    chain.truncated && "cut off by the token limit",
  ];
  return h(".chain", {},
    h("header", {}, h("strong", {}, `Chain ${chain.id}`), answerOf(view, chain),
      h("span.quiet", {}, facts.filter(Boolean).join(" · "))),
    !!chain.checkFeedback && h("p.quiet", {}, h("bdi", {}, chain.checkFeedback)),
    chain.thinking !== null &&
      folded("details.thinking", "Thinking", () => h(".prose", {}, rich(view.payload, chain.thinking))),
    chain.steps.length ? steps(view, chain) : h("p.quiet", {}, "No text was recorded."));
}

function repairView(view, child, joined, open) {
  const { kept, rejected, feedback } = child.origin;
  const parent = view.chains.get(child.origin.parent);
  const brief = (chain) => h("span.brief", {}, h("span.quiet", {}, chain.id), answerOf(view, chain),
    chain.score !== null && h("span.quiet", {}, `score ${chain.score.toFixed(2)}`));
  const action = rejected ? `from step ${kept + 1}` : kept ? "continued" : "written anew";
  const summary = [brief(parent), h("span.quiet", {}, "→"), brief(child),
    h("span.fate", {}, `${action}, ${joined ? "joins the pool" : "dropped"}`)];
  const after = kept + rejected;
  return folded("details.repair", summary, () => h(".fork", {},
    kept > 0 && h(".kept", {}, h("h4", {}, "Kept prefix"), steps(view, parent, 0, kept, "frozen")),
    h(".before", {},
      rejected && [h("h4", {}, "Rejected step"), steps(view, parent, kept, after, "rejected")],
      feedback !== null && h("p.critique", {}, rich(view.payload, feedback)),
      after < parent.steps.length &&
        [h("h4", {}, "Discarded"), steps(view, parent, after, undefined, "discarded")]),
    h(".after", {}, h("h4", {}, "New text"), steps(view, child, kept, undefined, "new"))), open);
}
