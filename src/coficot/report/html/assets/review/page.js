// The review page: lists of cards, of which only a stretch is drawn, and the keys that decide them.

const STRETCH = 50;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { type } = data;

const LISTS = {
  review: { title: "To review", rows: data.rows.filter((row) => row.review) },
  accepted: { title: "Accepted", rows: data.rows.filter((row) => !row.review && row.status !== "reviewed") },
  reviewed: { title: "Reviewed earlier", rows: data.rows.filter((row) => row.status === "reviewed") },
};
let rows = [];
let first = 0;
let current = 0;

const cardAt = (index) => $("rows").children[index - first];
const decisions = keepDecisions(data.corrections, (id) => {
  const index = rows.findIndex((row) => row.id === id);
  if (!cardAt(index)?.querySelector(".editor")) redraw(index);
});

// Deciding

function decide(index, answer) {
  decisions.decide(rows[index], answer);
  redraw(index);
  go(answer == null ? index : index + 1);
}

function undo() {
  const row = decisions.undo();
  if (!row) return;
  if (!rows.includes(row)) openList(Object.values(LISTS).find((own) => own.rows.includes(row)));
  redraw(rows.indexOf(row));
  go(rows.indexOf(row));
}

function save() {
  decisions.download(data.file);
  showProgress();
  $("saved").hidden = false;
}

function showProgress() {
  const [answered, all] = [decisions.answered(), LISTS.review.rows];
  const isUnsaved = decisions.isUnsaved();
  $("progress").textContent = all.length ? `${count(all.filter((row) => answered.has(row.id)).length)} of ${count(all.length)} done` : "";
  $("save").classList.toggle("primary", isUnsaved);
  $("save").disabled = !answered.size && !isUnsaved;
  $("saved").hidden ||= isUnsaved;
}

// Cards

function card(index) {
  const row = rows[index];
  const decided = decisions.answer(row.id);
  const isOwn = decided != null && !row.candidates.some(({ answer }) => answer === decided);
  const candidates = [...row.candidates, ...(isOwn ? [{ answer: decided, support: "yours" }] : [])];
  const numbered = takesNumbers(type, row) ? 0 : row.candidates.length;
  return h(`article.row${decided == null ? "" : ".decided"}${index === current ? ".current" : ""}`, { tabindex: -1, "aria-label": `Row ${row.row}`, onfocusin: () => mark(index) },
    h("header.facts", {},
      h("a", { href: `#row-${row.row}` }, `Row ${count(row.row)}`),
      facts(row, data.statuses),
      decided != null && h("span.verdict", {}, decided === row.answer ? "Accepted" : "Corrected")),
    texts(row, type),
    h("div", {},
      doubtedFields(row),
      candidateList(candidates, { type, chosen: decided, numbered, onAnswer: (answer) => decide(index, answer) }),
      h(".actions", {},
        h("button", { onclick: onSingleClick(() => edit(index)) }, "Another answer"),
        decided != null && h("button", { onclick: () => decide(index, null) }, "Clear")),
      rowNotes(row)));
}

function redraw(index) {
  cardAt(index)?.replaceWith(card(index));
  showProgress();
}

function edit(index) {
  const row = rows[index];
  const editor = makeEditor({ type, answer: decisions.answer(row.id) ?? row.answer, candidates: [], onAnswer: (answer) => decide(index, answer) });
  editor.element.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.key === "Escape") {
      redraw(index);
      go(index);
    } else if (!event.isComposing && !isForControl(event) && editor.press(event)) event.preventDefault();
  });
  cardAt(index).querySelector(".actions, .editor").replaceWith(editor.element);
  editor.focus();
  editor.element.scrollIntoView({ block: "nearest" });
  return editor;
}

// Moving about

/** Draws this row's card, and some after it. */
function drawAround(index, size = STRETCH / 2) {
  const drawn = $("rows");
  if (index < first || index > first + drawn.children.length + STRETCH) {
    first = Math.max(index - STRETCH / 2, 0);
    drawn.replaceChildren();
  }
  while (first + drawn.children.length < Math.min(index + size, rows.length)) drawn.append(card(first + drawn.children.length));
  $("earlier").hidden = first === 0;
  $("more").hidden = first + drawn.children.length === rows.length;
}

function mark(index) {
  document.querySelector(".row.current")?.classList.remove("current");
  cardAt((current = index))?.classList.add("current");
}

/** Each move is a step back, but those of a held key are one. */
function go(wanted, { replace = false } = {}) {
  const index = Math.max(Math.min(wanted, rows.length - 1), 0);
  drawAround(index);
  const element = cardAt(index);
  if (!element) return;
  mark(index);
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: element.offsetHeight > innerHeight - 72 ? "start" : "nearest" });
  const hash = `#row-${rows[index].row}`;
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
}

function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 48) >= Math.min(height, innerHeight - 48) / 2;
}

/** The keys act on a card that can be seen, however the page was scrolled. */
function followView() {
  if (cardAt(current) && isInView(cardAt(current))) return true;
  const seen = [...$("rows").children].findIndex(isInView);
  if (seen < 0) return false;
  if (document.activeElement.matches("input, textarea")) mark(first + seen);
  else cardAt(first + seen).focus({ preventScroll: true });
  return true;
}

/** Equal rows share a card, so the overview counts more rows than there are cards. */
function sizeOf(list) {
  const equal = list.rows.reduce((sum, row) => sum + row.equal.length, 0);
  return count(list.rows.length) + (equal ? ` and ${counted(equal, "equal row")}` : "");
}

function openList(list) {
  const links = Object.entries(LISTS).filter(([, own]) => own.rows.length);
  $("lists").replaceChildren(...links.map(([key, own]) => h("a", { href: `#${key}`, "aria-current": own === list && "true" }, `${own.title} (${sizeOf(own)})`)));
  if (links.some(([, own]) => own === list)) $("find").value = "";
  [rows, first, current] = [list.rows, 0, 0];
  $("rows").replaceChildren();
  $("nothing").hidden = rows.length > 0;
  drawAround(0, STRETCH);
}

const hasNumber = (row, number) => row.row === number || row.equal.includes(number);

function find() {
  const query = $("find").value.trim().toLowerCase();
  if (!query) return route();
  const number = Number(query.replace(/^(row|#) ?|,/g, ""));
  const hasText = (row) => row.answer?.toLowerCase() === query || row.texts.some(([, text]) => text.toLowerCase().includes(query));
  openList({ rows: [...new Set([...data.rows.filter((row) => hasNumber(row, number)), ...data.rows.filter(hasText)])] });
}

/** The address names a list, or a row in one. */
function route() {
  const name = location.hash.slice(1);
  const isWanted = (row) => hasNumber(row, Number(/^row-(\d+)$/.exec(name)?.[1]));
  const filled = Object.entries(LISTS).filter(([, own]) => own.rows.length);
  openList((filled.find(([key, own]) => key === name || own.rows.some(isWanted)) ?? filled[0])?.[1] ?? LISTS.review);
  if (rows.some(isWanted)) go(rows.findIndex(isWanted), { replace: true });
  else if (!name) scrollTo(0, 0);
}

function decisionOf(event) {
  const [key, row] = [keyOf(event), rows[current]];
  const choose = (answer) => answer != null && (() => decide(current, answer));
  if (key === "a" || key === "Enter") return choose(row.answer);
  if (key === "e") return () => edit(current);
  if (!/^\d$/.test(key)) return null;
  if (!takesNumbers(type, row)) return choose(row.candidates[key - 1]?.answer);
  return () => edit(current).press({ key, target: event.target });
}

function actionOf(event) {
  if (isInField(event)) return event.key === "Enter" && (() => go(0));
  if (isUndo(event)) return undo;
  if (event.ctrlKey || event.metaKey || event.altKey || isForControl(event)) return null;
  const isSeen = followView();
  const step = (by) => () => go(current + (isSeen ? by : 0), { replace: event.repeat });
  const move = { j: step(1), k: step(-1), "/": () => $("find").select() }[keyOf(event)];
  // A key that is held down must not decide rows that nobody has read.
  if (move || event.repeat) return move;
  const decision = rows[current] && decisionOf(event);
  return { s: () => $("save").click(), u: undo }[keyOf(event)] ?? (decision && (isSeen ? decision : step(0)));
}

$("save").onclick = save;
$("earlier").onclick = () => go(first - 1);
$("more").onclick = () => go(first + $("rows").children.length);
$("find").oninput = find;
addEventListener("keydown", (event) => {
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("scroll", followView, { passive: true });
addEventListener("beforeprint", () => drawAround(0, 2000));
// The link names the row to show, and the browser would scroll away from it after a reload.
history.scrollRestoration = "manual";
addEventListener("hashchange", route);
showProgress();
route();
