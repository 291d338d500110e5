// The list of questions, and its filters. A row is one strategy's result on a question and seed.

const PAGE = 100;
const GRADES = {
  right: ["span.right", "✓", "right"],
  wrong: ["span.wrong", "✗", "wrong"],
  unanswered: ["span.wrong", "∅", "no answer"],
  ungraded: ["span.quiet", "·", "not graded"],
  failed: ["span.medium", "!", "failed"],
  untried: ["span.quiet", "–", "not tried"],
};

const byId = (id) => document.getElementById(id);
const isCounted = (result, name) => result.counts.includes(name);
const questions = readIndex(JSON.parse(byId("index").textContent));
const severalSeeds = new Set(questions[0]?.results.map(({ seed }) => seed)).size > 1;

/** Of one question's results, those with equal answers have the same number as their `answer`. */
function readIndex({ questions, categories }) {
  const result = ([strategy, seed, category, answer, confidence], at) =>
    ({ strategy, seed, answer, confidence, at, ...categories[category] });
  let parcels = 0;
  return questions.map(({ id, text, results }) => {
    const own = results.map(result);
    const parcel = own[0].grade === "untried" ? null : parcels++;
    return { id, text, parcel, results: own, searched: `${id} ${text}`.toLowerCase() };
  });
}

function mark({ grade }) {
  const [tag, sign, name] = GRADES[grade];
  return h(`${tag}.mark`, { role: "img", "aria-label": name, title: name }, sign);
}

// Filters

const VERSUS = {
  won: (own, other) => own.grade === "right" && other.grade !== "right",
  lost: (own, other) => own.grade !== "right" && other.grade === "right",
  differing: (own, other) => own.answer !== other.answer,
  finished: () => true,
};

function compares({ results }, own, { versus, against }) {
  const isRival = (other) => other !== own && other.seed === own.seed && isCounted(other, "finished")
    && (!against || other.strategy === against);
  const holds = (other) => VERSUS[versus || "finished"]?.(own, other);
  return isCounted(own, "finished") && results.filter(isRival).some(holds);
}

function fits(question, result, wanted) {
  const { strategy, outcome, event, label, stop, least, most, versus, against } = wanted;
  return result.strategy === strategy
    && (outcome ? isCounted(result, outcome) : result.grade !== "untried")
    && (!event || isCounted(result, event))
    && (!label || result.label === label)
    && (!stop || result.stop === stop)
    && (!least || (result.confidence !== null && result.confidence >= +least))
    && (!most || (result.confidence !== null && result.confidence <= +most))
    && (!(versus || against) || compares(question, result, wanted));
}

const named = (wanted) => questions.find(({ id }) => id === wanted);

/** The question whose id is searched for comes first. */
function matching(wanted) {
  const words = (wanted.text ?? "").toLowerCase().split(/\s+/);
  const first = named(wanted.text?.trim());
  const found = questions.filter((own) => own !== first && words.every((word) => own.searched.includes(word)));
  return (first ? [first, ...found] : found).flatMap((question) =>
    question.results.filter((result) => fits(question, result, wanted)).map((result) => ({ question, result })));
}

// Drawing

function about({ question, result }) {
  const events = ["repaired", "escalated"].filter((name) => isCounted(result, name));
  return h("span.about", {},
    h("strong", {}, h("bdi", {}, question.id)),
    severalSeeds && h("span", {}, `seed ${result.seed}`),
    result.label && result.label !== "none" && badge(result.label),
    events.map((name) => h("span", {}, name)),
    result.confidence !== null && h("span.confidence", { title: "confidence" }, `${result.confidence}%`));
}

function drawList(rows, page, open, linkTo) {
  const list = byId("list");
  const shown = rows.slice(page * PAGE, (page + 1) * PAGE);
  // One tab stop for the whole list; the arrow keys move within it.
  const stop = shown.includes(open) ? open : shown[0];
  list.replaceChildren(...shown.map((row) => h("li", {},
    h("a", { href: linkTo(row), "aria-current": row === open && "true", tabindex: row === stop ? 0 : -1 },
      mark(row.result), about(row), h("span.excerpt", { dir: "auto" }, row.question.text.slice(0, 200))))));
  const range = rows.length > PAGE ? `${count(page * PAGE + 1)}–${count(page * PAGE + shown.length)} of ` : "";
  byId("matches").textContent = range + counted(rows.length, severalSeeds ? "result" : "question");
  const current = list.querySelector("[aria-current]");
  if (current) current.scrollIntoView({ block: "nearest" });
  else list.scrollTop = 0;
}
