// Where each step stands: under its name, and beside the row.

const figure = (value, words) => h("p.figure", {}, h("strong", {}, value), " ", words);
const bar = (value, max, name) => h("progress", { value, max, "aria-label": name });
const goOn = (tab, words, isNext) => h(`a${isNext ? ".primary" : ""}`, { href: `#${tab}` }, words);

function stepCaptions({ teach, answers, audit, review }) {
  return {
    teach: `${count(teach.taught)} taught`,
    audit: audit.promise?.made ? "promise holds" : `${count(audit.audited)} audited`,
    review: answers.by ? `${count(review.left)} left` : "after the answers",
  };
}

function progress(activity, words) {
  const { name, done, total, waiting } = activity;
  return [
    h("p", {}, total ? `${words ?? name[0].toUpperCase() + name.slice(1)}: ${count(done)} of ${counted(total, "row")}` : "Getting ready…"),
    bar(total && done, total, "Progress"),
    waiting && h("p.note", {}, waiting),
  ];
}

function teachSide({ teach }) {
  const { curve, gain, levelled, preparing, taught } = teach;
  const notes = [preparing.error, ...preparing.notes].filter(Boolean).map((note) => h("p.note", {}, note));
  if (preparing.running) return [h("h2", {}, "Reading the table"), progress(preparing, "Embedded"), h("p.note", {}, "You can begin meanwhile, on random rows."), notes];
  if (!teach.learns) {
    return [figure(count(taught), "taught"), h("p", {}, "No learner can answer these rows, so there is no estimate. ",
      teach.gives_examples ? "The model gets your answers as examples, and a few dozen are a good start." : "An answer here settles only its own row."),
      notes, goOn("audit", "Go on to the audit", !teach.gives_examples || taught >= teach.least)];
  }
  if (!curve.length) {
    return [figure(count(taught), "taught"), bar(taught, teach.least, "Labels until the first estimate"),
      h("p", {}, `From ${teach.least} labels, of more than one kind, a plot shows how accurate the learner is.`), notes, goOn("audit", "Go on to the audit")];
  }
  const advice = levelled ? "More teaching has stopped paying."
    : gain == null ? "Keep teaching: it is too early to tell how much more would pay."
      : `Keep teaching: lately, 50 labels have added ${Math.max(100 * gain, 0).toFixed(1)} points.`;
  return [figure(confidence(curve.at(-1)[1]).replace(/\.\d/, ""), "estimated accuracy of the learner alone"), curvePlot(curve), h("p", {}, advice), notes, goOn("audit", "Go on to the audit", levelled)];
}

function auditSide({ audit, answers }) {
  const { promise, audited } = audit;
  const { fewest, usual } = audit.limits.find(({ limit }) => limit === audit.limit) ?? {};
  const goal = promise?.more_labels ? audited + promise.more_labels : Math.max(usual ?? 0, audited);
  // What the first few labels say is mostly chance, and would only sway the next ones.
  const isEarly = !promise?.made && (!promise || audited < fewest);
  return [
    figure(count(audited), "random rows audited"),
    !promise?.made && audit.started && bar(audited, goal, "Labels until a promise"),
    h("p", {}, !isEarly ? promise.made ? promise.statement : adviceOf(audit)
      : fewest ? `To promise at most ${limitText(audit.limit)} wrong takes at least ${count(fewest)} labels.` : "The promise is tested after each."),
    audit.error && h("p.problem", {}, audit.error),
    audit.started && answers.by && limitMenu(audit, (limit) => startAudit(limit)),
    answersSide(answers),
  ];
}

/** The command line's advice names flags, which a page has none of. */
function adviceOf({ promise, limit }) {
  if (!limit || Object.keys(promise.min_recall).length) return promise.statement;
  const higher = promise.higher_limit ? ` These labels would already support ${limitText(promise.higher_limit)}.` : "";
  if (promise.more_labels) return `No promise yet. About ${count(promise.more_labels)} more labels should do.${higher}`;
  return promise.statement.replace(" (--suggest)", "").replace(/ These labels would support --max-error .*/, "") + higher;
}

function limitMenu({ limit, limits }, onChange) {
  const options = limits.map((own) => h("option", { value: own.limit, selected: own.limit === limit }, limitText(own.limit)));
  const onchange = ({ target }) => (target.blur(), onChange(+target.value));
  return limit && h("p", {}, h("label", {}, "Promise at most ", h("select", { onchange }, options), " wrong"));
}

function answersSide({ by, taught_since: since }) {
  return by && h("p.note", {}, `The answers are by ${by}. `, since > 0 && `You have taught ${counted(since, "row")} since. `, goOn("answers", "Answer again"));
}

function reviewSide({ review, audit, answers }) {
  if (!answers.by) return [];
  return [
    figure(count(review.left), "doubtful rows left"),
    bar(review.done, review.done + review.left || 1, "Reviewed"),
    h("p", {}, audit.promise?.made ? audit.promise.statement
      : audit.promise ? "Until the promise holds, no row is accepted. The least sure come first."
        : "Nothing is promised yet, so these are only the rows that the job itself doubts."),
    answersSide(answers),
  ];
}

const SIDES = { teach: teachSide, audit: auditSide, review: reviewSide, answers: () => [] };
