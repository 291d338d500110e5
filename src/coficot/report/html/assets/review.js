// The review page: a card for each row, and the decisions that a person makes on them.

const PAGE = 50;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const isStructured = ["object", "labels"].includes(data.type.kind);

const LISTS = {
  review: { title: "To review", rows: data.rows.filter((row) => row.review) },
  accepted: { title: "Accepted", rows: data.rows.filter((row) => !row.review && row.status !== "reviewed") },
  reviewed: { title: "Reviewed earlier", rows: data.rows.filter((row) => row.status === "reviewed") },
};
let list = null;
let current = 0;

// Decisions. The browser keeps those that no run has taken in, so that a reload loses none.

const STORAGE = `coficot-review:${location.pathname}`;
const taken = new Map(data.corrections.map((own) => [own.id, own]));
const changes = new Map(JSON.parse(recall(STORAGE) ?? "[]")
  .filter(([id, own]) => own?.answer !== taken.get(id)?.answer));
let unsaved = changes.size > 0;

function recall(key) {
  try { return localStorage.getItem(key); } catch { return null; }
}

function remember(key, value) {
  try {
    localStorage.setItem(key, value);
  } catch {
    window.onbeforeunload = (event) => { if (unsaved) event.preventDefault(); };
  }
}

const decision = (id) => (changes.has(id) ? changes.get(id) : taken.get(id));

/** With no answer, it takes the decision back. */
function decide(index, answer) {
  const { id, row } = list.rows[index];
  changes.set(id, answer == null ? null : { id, row, answer });
  unsaved = $("saved").hidden = true;
  remember(STORAGE, JSON.stringify([...changes]));
  $("rows").children[index].replaceWith(card(index));
  showProgress();
  go(answer == null ? index : index + 1);
}

function save() {
  const ids = new Set([...taken.keys(), ...changes.keys()]);
  const corrections = [...ids].map(decision).filter(Boolean).sort((a, b) => a.row - b.row);
  const text = JSON.stringify({ format: 1, corrections }, null, 1);
  const href = URL.createObjectURL(new Blob([`${text}\n`], { type: "application/json" }));
  h("a", { href, download: data.file }).click();
  unsaved = false;
  $("saved").hidden = false;
  showProgress();
}

function showProgress() {
  const { rows } = LISTS.review;
  const done = rows.filter((row) => decision(row.id)).length;
  $("progress").textContent = rows.length ? `${count(done)} of ${count(rows.length)} done` : "";
  $("save").classList.toggle("unsaved", unsaved);
  $("save").disabled = !changes.size && !taken.size;
}

// Cards

/** The result first, even where no sample gave it, as with a mean. */
function choices(row) {
  const [first, ...others] = row.candidates;
  if (row.answer == null) return row.candidates;
  if (first?.answer === row.answer) return [{ ...first, support: `the result, ${first.support}` }, ...others];
  return [{ answer: row.answer, support: "the result", reason: "" }, ...row.candidates].slice(0, 5);
}

/** Rounded down, since 99.96% is not certainty. */
const confidence = (share) => `${Math.min(Math.floor(1000 * share + 1e-6) / 10, 99.9)}%`;

function card(index) {
  const row = list.rows[index];
  const decided = decision(row.id)?.answer;
  const element = h("article.row", { tabindex: -1, "aria-label": `Row ${row.row}`, onfocusin: () => mark(index) },
    h("header", {},
      h("a", { href: `#row-${row.row}` }, `Row ${count(row.row)}`),
      row.copies > 1 && h("span", {}, `and ${counted(row.copies - 1, "equal row")}`),
      h("span", {}, row.confidence == null ? "no confidence" : `confidence ${confidence(row.confidence)}`),
      row.status !== "answered" && h("span", {}, data.statuses[row.status]),
      row.gold != null && h("span", {}, "gold: ", h("bdi", {}, row.gold)),
      decided != null && h("span.verdict", {}, decided === row.answer ? "Accepted" : "Corrected")),
    h("dl", {}, row.texts.map(([name, text]) => [h("dt", {}, name), h("dd", { dir: "auto" }, text)])),
    h("div", {}, doubtedFields(row), answers(index, decided), actions(index, decided),
      row.notes.map((note) => h("p.note", { dir: "auto" }, note))));
  element.classList.toggle("decided", decided != null);
  element.classList.toggle("structured", isStructured);
  return element;
}

function answers(index, decided) {
  const offered = choices(list.rows[index]);
  const isNew = decided != null && !offered.some(({ answer }) => answer === decided);
  const own = isNew ? [{ answer: decided, support: "yours", reason: "" }] : [];
  return [...offered, ...own].map(({ answer, support, reason }, place) => h(".candidate", {},
    h("button.choice", { "aria-pressed": String(answer === decided), onclick: (event) => isSingle(event) && decide(index, answer) },
      place < offered.length && h("kbd", {}, String(place + 1)),
      h("strong", { dir: "auto" }, answer), h("span.quiet", {}, support)),
    reason ? h("p.reason", { dir: "auto" }, reason) : null));
}

/** The page moves on after a click, so a double click's second would decide the next row. */
const isSingle = (event) => event.detail < 2;

function doubtedFields({ fields }) {
  const rows = fields.map((own) => [...[own.path, own.value, own.runner_up].map((text) => h("bdi", {}, text)), confidence(own.confidence)]);
  return rows.length ? table(["Field", "Value", "Runner-up", "Confidence"], rows) : null;
}

function actions(index, decided) {
  return h(".actions", {},
    h("button", { onclick: (event) => isSingle(event) && edit(index) }, "Another answer"),
    decided != null && h("button", { onclick: () => decide(index, null) }, "Undo"));
}

function edit(index) {
  const row = list.rows[index];
  const element = $("rows").children[index];
  if (!element.querySelector("form")) {
    const input = h(isStructured ? "textarea" : "input", {
      "aria-label": "The right answer", dir: "auto", autocomplete: "off",
      ...(isStructured ? { rows: 6 } : { type: "text", list: "labels" }),
    });
    if (isStructured) input.value = decision(row.id)?.answer ?? row.answer ?? "";
    const problem = h("p.problem", { role: "alert", hidden: true });
    const onsubmit = (event) => {
      event.preventDefault();
      try {
        decide(index, checked(input.value.trim()));
      } catch (error) {
        Object.assign(problem, { textContent: error.message, hidden: false });
        problem.scrollIntoView({ block: "nearest" });
      }
    };
    const onkeydown = (event) => {
      if (event.key === "Escape") {
        element.replaceWith(card(index));
        go(index);
      } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onsubmit(event);
    };
    element.querySelector(".actions").replaceWith(
      h("form", { onsubmit, onkeydown }, input, h("button", {}, "Correct"), problem));
  }
  element.querySelector("form").firstChild.focus();
}

/** The answer as it is to be saved. An object's schema is checked by the next run. */
function checked(text) {
  const { kind, labels, low, high } = data.type;
  const refuse = (message) => { throw new Error(message); };
  const label = (given) => labels.find((own) => own.toLowerCase() === String(given).toLowerCase())
    ?? refuse(`“${given}” is not one of the labels.`);
  const json = () => {
    try { return JSON.parse(text); } catch (error) { return refuse(`This is not JSON: ${error.message}`); }
  };
  if (!text) refuse("Type an answer, or press Escape.");
  if (kind === "label") return label(text);
  if (kind === "labels") return JSON.stringify([json()].flat().map(label));
  if (kind === "object") json();
  const isRating = /^-?\d{1,15}(\.\d{1,15})?$/.test(text) && low <= +text && +text <= high;
  if (kind === "rating" && !isRating) refuse(`Give a number from ${low} to ${high}.`);
  return text;
}

// Moving about

function showUpTo(size) {
  const shown = $("rows");
  while (shown.children.length < Math.min(size, list.rows.length)) shown.append(card(shown.children.length));
  $("more").hidden = shown.children.length === list.rows.length;
}

function mark(index) {
  document.querySelector(".row.current")?.classList.remove("current");
  $("rows").children[(current = index)]?.classList.add("current");
}

/** Each move is a step back, but those of a held key are one. */
function go(wanted, { replace = false } = {}) {
  const index = Math.max(Math.min(wanted, list.rows.length - 1), 0);
  showUpTo(index + PAGE / 2);
  const element = $("rows").children[index];
  if (!element) return;
  mark(index);
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: element.offsetHeight > innerHeight - 72 ? "start" : "nearest" });
  const hash = `#row-${list.rows[index].row}`;
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
}

/** Equal rows share a card, so the overview counts more rows than there are cards. */
function sizeOf({ rows }) {
  const equal = rows.reduce((sum, row) => sum + row.copies - 1, 0);
  return count(rows.length) + (equal ? ` and ${counted(equal, "equal row")}` : "");
}

/** The address names a list, or a row in one. */
function route() {
  const name = location.hash.slice(1);
  const isWanted = (row) => `row-${row.row}` === name;
  const filled = Object.entries(LISTS).filter(([, own]) => own.rows.length);
  const found = filled.find(([key, own]) => key === name || own.rows.some(isWanted));
  list = (found ?? filled[0])?.[1] ?? LISTS.review;
  $("lists").replaceChildren(...filled.map(([key, own]) =>
    h("a", { href: `#${key}`, "aria-current": own === list && "true" }, `${own.title} (${sizeOf(own)})`)));
  $("rows").replaceChildren();
  showUpTo(PAGE);
  if (list.rows.some(isWanted)) go(list.rows.findIndex(isWanted));
  else {
    mark(0);
    if (!name) scrollTo(0, 0);
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("form, select")) return;
  const row = list.rows[current];
  const step = (by) => () => go(current + by, { replace: event.repeat });
  const moves = { j: step(1), k: step(-1), s: () => $("save").click() };
  const choose = (answer) => answer != null && decide(current, answer);
  const decisions = row && {
    a: () => choose(row.answer),
    e: () => edit(current),
    // A decision moves on, so the one to take back is usually the row above.
    u: () => {
      const index = [current, current - 1].find((at) => decision(list.rows[at]?.id));
      if (index != null) decide(index, null);
    },
    ...Object.fromEntries(choices(row).map(({ answer }, place) => [place + 1, () => choose(answer)])),
  };
  // A key that is held down must not accept rows that nobody has read.
  const action = moves[event.key] ?? (event.repeat ? null : decisions?.[event.key]);
  if (action) {
    event.preventDefault();
    action();
  }
}

$("labels").append(...data.type.labels.map((value) => h("option", { value })));
$("save").onclick = save;
$("more").onclick = () => go($("rows").children.length);
addEventListener("keydown", onKey);
addEventListener("beforeprint", () => showUpTo(Infinity));
// The link names the row to show, and the browser would scroll away from it after a reload.
history.scrollRestoration = "manual";
addEventListener("hashchange", route);
showProgress();
route();
