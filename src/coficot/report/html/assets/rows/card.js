// The parts of a row's card: its facts, its texts, and the answers that compete for it.

/** Only for the eye. An answer is saved as it came. */
const readable = (text) => text.replace(/[\u202d\u202e]/g, "").replace(/[\0-\x08\x0e-\x1f\x7f-\x9f]/g, "\ufffd");

/** Rounded down, since 99.96% is not certainty. */
const confidence = (share) => `${Math.min(Math.floor(1000 * share + 1e-6) / 10, 99.9)}%`;

function answerText(type, answer) {
  return readable(type.kind === "labels" ? JSON.parse(answer).join(", ") || "none of the labels" : answer);
}

function facts(row, statuses) {
  return [
    row.equal.length > 0 && `and ${counted(row.equal.length, "equal row")}`,
    row.confidence != null && `confidence ${confidence(row.confidence)}`,
    statuses[row.status],
    row.gold != null && ["gold: ", h("bdi", {}, readable(row.gold))],
  ].filter(Boolean).map((fact) => h("span", {}, fact));
}

function texts(row, type) {
  const side = (name) => type.pair?.includes(name) && h("strong.side", {}, type.labels[type.pair.indexOf(name)]);
  return h("dl.texts", {}, row.texts.map(([name, text], place) => [
    h("dt", {}, side(name), side(name) && " ", readable(name)),
    h("dd", { dir: "auto" }, withEvidence(text, row.evidence.filter((own) => own.text === place))),
  ]));
}

/** Each mark names the fields that its words support. */
function withEvidence(text, spans) {
  if (!spans.length) return readable(text);
  const letters = [...text];
  const edges = [...new Set([0, letters.length, ...spans.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
  return edges.slice(1).map((edge, place) => {
    const paths = (own) => [...new Set(own.map(({ path }) => path))].join(", ");
    const over = spans.filter(({ start, end }) => start < edge && edge <= end);
    const words = readable(letters.slice(edges[place], edge).join(""));
    return over.length ? h("mark", { title: paths(over), "data-fields": paths(over.filter(({ end }) => end === edge)) }, words) : words;
  });
}

function doubtedFields({ fields }) {
  const cells = (own) => [...[own.path, own.value, own.runner_up].map((text) => h("bdi", {}, readable(text))), confidence(own.confidence)];
  return fields.length ? table(["Field", "Value", "Runner-up", "Confidence"], fields.map(cells)) : null;
}

/** Where answers are numbers, a digit means that number, and never a place in a list. */
const takesNumbers = (type, row) => type.kind === "rating"
  || [...type.labels, ...row.candidates.map((own) => own.answer)].some((answer) => /^[-−]?\d/.test(answer));

function candidateList(candidates, { type, chosen, numbered, onAnswer }) {
  return candidates.map(({ answer, support, reason }, place) => h(".candidate", {},
    h("button.choice", { "aria-pressed": String(answer === chosen), onclick: onSingleClick(() => onAnswer(answer)) },
      place < numbered && hint(place + 1),
      h(`strong${type.kind === "object" ? ".code" : ""}`, { dir: "auto" }, answerText(type, answer)),
      h("span.support", {}, support)),
    reason ? h("p.reason", { dir: "auto" }, readable(reason)) : null));
}

const rowNotes = (row) => row.notes.map((note) => h("p.note", { dir: "auto" }, readable(note)));
