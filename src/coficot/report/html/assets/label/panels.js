// What stands in place of a row: the cost before any call, the audit's start, and a step's end.

const panel = (title, ...parts) => h("section.card.panel", {}, h("h2", {}, title), parts);
const button = (words, action, kind = "") => h(`button${kind}`, { onclick: onSingleClick(action) }, words);

function answersPanel({ answers, teach }) {
  const { activity, guess, measured, cap, paid } = answers;
  const start = (by) => () => run(() => ask("answer", { by }).then(({ status }) => showStatus(status)));
  const notes = activity.notes.map((note) => h("p.note", {}, note));
  if (activity.running) {
    return panel("Answering the table", progress(activity), h("p.quiet", {}, `Paid so far: ${spending(paid)}.`), notes,
      h(".actions", {}, button("Stop", () => run(() => ask("stop").then(({ status }) => showStatus(status))))));
  }
  const range = ({ low, high }) => `${roughly(low)} to ${roughly(high)}`;
  const estimate = measured
    ? [figure(roughly(measured.tokens.value), `tokens (${range(measured.tokens)})`),
      measured.cost && figure(roughly(measured.cost.value), `in the currency of your prices (${range(measured.cost)})`),
      h("p", {}, `That is the cost of the ${counted(measured.left, "row")} that are left, judged by ${count(measured.sampled)}. `, measured.notes.join(" "))]
    : [figure(roughly(guess.tokens), "tokens"), guess.cost != null && figure(roughly(guess.cost), "in the currency of your prices"),
      h("p", {}, `That is a guess at the cost of one call for each of ${counted(guess.rows, "row")}. Stored replies are free, and on a large table so are the rows that the learner is sure of. `,
        guess.samples > 1 && `Otherwise a row takes several samples, and one in doubt up to ${guess.samples}, so measure first if the cost matters.`)];
  return panel(answers.by ? "Answer the table again" : "Answer the table first",
    h("p", {}, answers.is_local ? `${answers.model ?? "The default model"} will run on this machine.` : `The rows will go to ${answers.model ?? "the server's model"}.`,
      " No model is called until you choose."),
    estimate,
    cap.tokens && h("p", {}, `It stops at ${count(cap.tokens)} tokens.`), cap.cost && h("p", {}, `It stops at a cost of ${cap.cost}.`),
    paid.tokens > 0 && h("p.quiet", {}, `Paid so far: ${spending(paid)}.`),
    answers.by && h("p.quiet", {}, "New answers are tested more strictly on an audit that has graded others, so a promise takes more labels."),
    activity.error && h("p.problem", { role: "alert" }, activity.error), notes,
    h(".actions", {},
      button("Answer with the model", start("model"), ".primary"),
      !measured && button(`Measure the cost on ${answers.trial_rows} rows`, start("trial")),
      teach.can_answer && button("Use the learner alone, for free", start("learner"))));
}

function auditPanel({ audit }) {
  const needed = h("p");
  let chosen = audit.limit;
  function choose(limit) {
    const own = audit.limits.find((each) => each.limit === (chosen = limit));
    needed.textContent = own ? `That takes at least ${count(own.fewest)} labels, and usually about ${count(own.usual)}. The promise is tested after each.` : "";
  }
  choose(chosen);
  return panel("Audit the answers",
    h("p", {}, "You label random rows, without seeing the job's answer. From how often it was right, coficot says which rows can be accepted."),
    audit.audited > 0 && h("p", {}, `The file's ${counted(audit.audited, "gold answer")} are the audit now. Once rows are drawn here, those only teach.`),
    limitMenu(audit, choose), needed,
    h(".actions", {}, button("Start the audit", () => startAudit(chosen), ".primary")));
}

/** For a step that has no row to show. */
function panelOf(tab, status) {
  const { answers, audit, review } = status;
  const writing = h(".actions", {}, button("Write the table now", writeTable, ".primary"));
  if (tab === "teach") return panel("Nothing is left to teach", h("p", {}, "Every row has been answered or skipped."), writing);
  if (tab === "answers" || !answers.by || answers.activity.running) return answersPanel(status);
  if (tab === "audit") return audit.started ? panel("Every row has been audited", writing) : auditPanel(status);
  return panel("No doubtful row is left",
    review.left > 0 && h("p", {}, h("a", { href: "#find?stage=doubtful" }, `${counted(review.left, "row")} that you skipped`), " will be marked for review."), writing);
}

function promiseBanner({ audit: { promise, limit } }) {
  const accepted = promise.accepted ? `${counted(promise.accepted, "row")} are accepted${limit ? `, with at most ${limitText(limit)} wrong` : ""}. More labels may widen that.` : promise.statement;
  return h(".banner", {}, h("p", {}, h("strong", {}, "The promise holds. "), accepted), goOn("review", "Review the doubtful rows", true));
}
