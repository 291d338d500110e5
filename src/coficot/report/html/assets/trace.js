// A trace: its result, then each round's repairs, clusters and triage, then the usage.

const MOST_ROWS = 6;
let tracesDrawn = 0;

function draw(element, payload, { index = 0, rightKeys, isRight, question = true, chain, round, onChain } = {}) {
  const trace = payload.traces[index];
  const chains = trace.chains.map((at) => payload.chains[at]);
  const flagged = chains.filter((chain) => chain.origin?.rejected);
  const view = {
    payload, trace, rightKeys, isRight, onChain,
    radioGroup: `chains-${tracesDrawn++}`,
    chains: new Map(chains.map((chain) => [chain.id, chain])),
    rejected: new Set(flagged.map(({ origin }) => `${origin.parent}/${origin.kept}`)),
  };
  element.replaceChildren(h("article.trace", {},
    question && h("p.question.prose", {}, rich(payload, trace.question)),
    result(view),
    trace.fields.some(({ evidence }) => evidence.length) && evidenceView(trace),
    trace.rounds.map((round) => roundView(view, round)),
    trace.members.length > 0 && members(view),
    usage(trace)));
  const last = trace.rounds.at(-1);
  view.pickers = [...element.querySelectorAll(".chip input")];
  const first = pickerOf(view, chain, round) ?? pickerOf(view, chain)
    ?? pickerOf(view, last?.votes[0]?.chains[0] ?? last?.pool[0]);
  if (first) openChain(view, first);
}

/** A chain that stays in the pool has a button in each round. */
const pickerOf = (view, id, round) =>
  view.pickers.findLast((picker) => picker.value === id && (!round || picker.dataset.round === round));

/** One chain is open at a time, under the round whose button was chosen. */
function openChain(view, picker) {
  picker.checked = true;
  view.open?.remove();
  view.open = chainView(view, view.chains.get(picker.value));
  picker.closest(".clusters").append(view.open);
}

/** Doubt never rounds away. */
const chance = (confidence) => percent(confidence < 1 ? Math.min(confidence, 0.99) : 1);

function result(view) {
  const { trace } = view;
  const fact = (name, value, note) =>
    h("", {}, h("dt", {}, name), h("dd", {}, value, note && h("small", {}, note)));
  const spent = [counted(trace.calls, "call"), `${trace.seconds.toFixed(1)} s`, trace.cost !== null && `cost ${+trace.cost.toPrecision(3)}`];
  const key = trace.rounds.at(-1)?.votes[0]?.key;
  return h("section.result", {},
    h("dl.facts", {},
      fact("Answer", answerOf(view, { answer: trace.answer, key }, view.isRight)),
      trace.confidence !== null && fact("Confidence", chance(trace.confidence), trace.confidenceOf),
      trace.label && fact("Routed as", badge(trace.label)),
      fact("Chains", count(trace.chains.length), trace.failedChains > 0 && `${trace.failedChains} more failed`),
      fact("Tokens", count(trace.tokens), spent.filter(Boolean).join(" · "))),
    trace.caveats.map(([label, text]) => h("p.caveat", {}, h("strong", {}, `${label}: `), text)),
    h("p", {}, `It ended because ${trace.stop}.`),
    trace.notes.map((note) => h("p.quiet", {}, note)));
}

function evidenceView({ fields }) {
  const quote = ([before, words, after]) => h("dd", { dir: "auto" }, before, h("mark", {}, words), after);
  return h("section.evidence", {}, h("h3", {}, "Evidence"), h("dl", {}, fields.map((field) => [
    h("dt", {}, h("strong", {}, h("bdi", {}, field.path)), " ", h("bdi", {}, field.value),
      field.confidence !== null && h("span.quiet", {}, ` ${chance(field.confidence)}`)),
    field.evidence.length ? field.evidence.map(quote) : h("dd", {}, "None in the text."),
  ])));
}

function roundView(view, round) {
  const last = round === view.trace.rounds.at(-1);
  const title = last && view.trace.escalated ? "The stronger model"
    : `Round ${round.number}: ${round.number ? "refinement" : "samples"}`;
  const written = [...view.chains.values()].filter((chain) => chain.id.startsWith(`${round.number}.`));
  const children = written.filter((chain) => chain.origin);
  const joined = (chain) => round.pool.includes(chain.id);
  const leftOut = written.filter((chain) => !chain.origin && !joined(chain));
  const direct = [...view.chains.values()].filter((chain) => !round.number && chain.id.startsWith("d.") && !joined(chain));
  return h("section.round", {},
    h("h3", {}, title),
    children.length > 0 && repairs(view, children, joined),
    clusters(view, round, leftOut, direct));
}

/** Those that turned a chain right or wrong come first, then those that changed its answer. */
function repairs(view, children, joined) {
  const isRight = (chain) => view.rightKeys?.includes(chain.key);
  const effect = (child, parent = view.chains.get(child.origin.parent)) =>
    4 * (isRight(child) !== isRight(parent)) + 2 * (child.key !== parent.key) + joined(child);
  const sorted = children.toSorted((one, other) => effect(other) - effect(one));
  const row = (child) => repairView(view, child, joined(child), child === sorted[0]);
  const rest = sorted.slice(MOST_ROWS);
  return h(".repairs", {}, sorted.slice(0, MOST_ROWS).map(row), rest.length > 0 &&
    folded("details.more", `${count(rest.length)} more`, () => h("", {}, rest.map(row))));
}

/** The chains are radio buttons, so that the arrow keys walk through them. */
function clusters(view, round, leftOut, direct) {
  const onclick = ({ target }) => {
    openChain(view, target);
    // The arrow keys click too, and then it is the focus that must stay in view.
    if (!target.matches(":focus-visible")) view.open.scrollIntoView({ block: "nearest" });
    view.onChain?.(target.value, target === pickerOf(view, target.value) ? "" : target.dataset.round);
  };
  const picker = (id) =>
    h("label.chip", {}, h("input", { type: "radio", name: view.radioGroup, value: id, "data-round": round.number, onclick }), id);
  const row = (answer, ids, weight) => [
    answer, count(ids.length),
    weight !== undefined && [weight.toFixed(2), meter(weight / (round.votes[0].weight || 1))],
    h(".chips", {}, ids.map(picker)),
  ];
  const voted = new Set(round.votes.flatMap((vote) => vote.chains));
  const listed = round.votes.filter((vote, at) => at < MOST_ROWS || view.rightKeys?.includes(vote.key));
  const rare = round.votes.filter((vote) => !listed.includes(vote));
  const silent = round.pool.filter((id) => !voted.has(id));
  const wasRejected = (id) => view.chains.get(id).check === "rejected";
  const others = [
    [counted(rare.length, "other answer"), rare.flatMap((vote) => vote.chains)],
    ["rejected", silent.filter(wasRejected)],
    ["no answer", silent.filter((id) => !wasRejected(id))],
    ["not counted", leftOut.map((chain) => chain.id)],
    ["direct replies, not counted", direct.map((chain) => chain.id)],
  ];
  return h(".clusters", {},
    table(["Answer", "Chains", "Weight", "Read a chain"], [
      ...listed.map((vote) => row(answerOf(view, vote), vote.chains, vote.weight)),
      ...others.filter(([, ids]) => ids.length).map(([why, ids]) => row(h("span.quiet", {}, why), ids)),
    ]),
    round.triage && signals(round.triage));
}

function signals(triage) {
  const z = `${triage.z_score < 0 ? "−" : "+"}${Math.abs(triage.z_score).toFixed(2)}`;
  const signal = (name, label, reading) =>
    h("", {}, h("dt", {}, name), h("dd", {}, badge(label), h("small", {}, reading)));
  return h("dl.facts.signals", {},
    signal("Confidence", triage.confidence_label,
      `${triage.confidence.toFixed(2)}, from entropy ${triage.entropy.toFixed(2)}`),
    signal("Reliability", triage.reliability_label, `z = ${z}, majority ${percent(triage.majority_share)}`),
    signal("Complexity", triage.complexity_label,
      triage.predicted_steps !== null && `${counted(triage.predicted_steps, "step")} predicted`),
    signal("Triage", triage.label));
}

function members({ trace, chains }) {
  const winner = trace.rounds.at(-1)?.votes[0]?.key;
  const row = ({ name, weight, leftOut, used }) => {
    const own = [...chains.values()].filter((chain) => chain.source === name);
    const counts = [own.length, own.filter((chain) => chain.key === winner).length,
      used.prompt_tokens, used.completion_tokens, used.calls];
    return [[name, leftOut && h("span.quiet", {}, " (left out)")], `${weight}`, ...counts.map(count)];
  };
  return h("section.members", {},
    h("h3", {}, "Panel"),
    table(["Member", "Weight", "Chains", "With the answer", "Prompt", "Completion", "Calls"],
      trace.members.map(row)));
}

function usage(trace) {
  const columns = ["prompt_tokens", "cached_tokens", "completion_tokens", "calls", "waves"];
  const total = (field) => trace.roles.reduce((sum, [, used]) => sum + used[field], 0);
  const remarks = [
    [total("thinking_tokens"), "Completion tokens that were thinking"],
    [total("estimated_calls"), "Calls with estimated tokens"],
    [total("unconfirmed_calls"), "Calls lost or cancelled, and perhaps billed"],
  ];
  return h("section.usage", {},
    h("h3", {}, "Usage by role"),
    table(["Role", "Prompt", "Cached", "Completion", "Calls", "Waves"], [
      ...trace.roles.map(([role, used]) => [role, ...columns.map((field) => count(used[field]))]),
      ["total", ...columns.map((field) => count(total(field)))],
    ]),
    trace.paidTokens !== trace.tokens &&
      h("p.quiet", {}, `Counted as if the strategy ran alone; ${count(trace.paidTokens)} tokens were paid for.`),
    remarks.map(([number, what]) => number > 0 && h("p.quiet", {}, `${what}: ${count(number)}.`)),
    folded("details.settings", "Settings", () => h("pre", {}, trace.settings)));
}
