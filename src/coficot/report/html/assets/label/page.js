// The labelling page: the address says what is shown, and the keys act on the row on the desk.

const LONGEST_TYPING_AHEAD_MS = 2000;

let place = { tab: "teach" };
let shown = { type: null, card: null, status: null };
let typedAhead = null;
let lastTurn = Promise.resolve();
let lastSearch = "#find";
let poll = null;

const banner = h("div");
const desk = h("div");
$("work").append(banner, desk);

// Showing

function showScreen({ type, card, status }) {
  shown = { type, card: card && rowCard(card, type), status };
  desk.drawn = null;
  drawIfChanged($("labels"), [type.labels, type.meanings], () => labelList(type));
  if (card) {
    desk.replaceChildren(h("div", {}, place.row && h("a.back", { href: lastSearch }, "Back to the rows"), shown.card.element));
    // On a phone, a field with the focus would bring up the keyboard over the row.
    const isFilledIn = type.kind === "object" && (card.decided ?? card.answer) != null;
    if (matchMedia("(pointer: coarse)").matches || isFilledIn) $("work").focus({ preventScroll: true });
    else shown.card.editor.focus();
    scrollTo(0, 0);
  }
  showStatus(status);
}

function showStatus(status) {
  const [{ tab }, before] = [place, shown.status];
  const { teach, answers, audit } = (shown.status = status);
  const captions = stepCaptions(status);
  for (const link of $("steps").children) {
    const name = link.hash.slice(1);
    link.ariaCurrent = name === (place.row ? "find" : tab) ? "step" : null;
    if (captions[name]) link.lastChild.textContent = captions[name];
  }
  if (tab !== "find") {
    drawIfChanged($("side"), [tab, status], () => SIDES[tab](status));
    if (!shown.card) drawIfChanged(desk, [tab, answers, audit.started, teach.can_answer], () => panelOf(tab, status));
  }
  const isPromised = tab === "audit" && audit.promise?.made;
  drawIfChanged(banner, isPromised && audit.promise, () => isPromised && promiseBanner(status));

  const hasAnswers = answers.by && !answers.activity.running && (before.answers.activity.running || !before.answers.by);
  if (hasAnswers && tab === "answers" && !answers.measured && !answers.activity.error) location.hash = "audit";
  else if (hasAnswers && !shown.card && tab !== "find") route();
  else if (tab === "teach" && teach.learns && !before.teach.learns && shown.card && !shown.card.editor.isTouched()) run(() => ask("show", { tab, row: shown.card.row.row }).then(showScreen));

  clearTimeout(poll);
  poll = setTimeout(refresh, teach.refitting || audit.testing || answers.activity.running ? 250 : 2000);
}

async function refresh() {
  const own = poll;
  try {
    const { status } = await ask("status");
    if ($("trouble").textContent === GONE) $("trouble").hidden = true;
    if (own === poll) showStatus(status);
  } catch (error) {
    complain(error);
    poll = setTimeout(refresh, 5000);
  }
}

function complain(error) {
  Object.assign($("trouble"), { textContent: error.message, hidden: false });
}

async function showFinder(filters) {
  const { type, status, found } = await ask("find", filters);
  const own = finder(type, filters);
  showScreen({ type, status, card: null });
  desk.replaceChildren(own.element);
  drawIfChanged($("side"), found.confusions, () => confusionList(found.confusions, type));
  own.show(found);
  own.focus();
}

async function firstTab() {
  const { answers, audit, teach } = (await ask("status")).status;
  if (audit.started) return audit.promise?.made ? "review" : "audit";
  return !answers.by ? (teach.is_of_use ? "teach" : "audit") : teach.taught ? "audit" : "review";
}

function route() {
  run(async () => {
    if (!/^#(teach|audit|review|answers|find|row-[1-9]\d*)(\?|$)/.test(location.hash)) history.replaceState(null, "", `#${await firstTab()}`);
    const [name, query] = location.hash.slice(1).split("?");
    place = name.startsWith("row-") ? { tab: "review", row: Number(name.slice(4)) } : { tab: name };
    if (name === "find") return showFinder(Object.fromEntries(new URLSearchParams(query)));
    const screen = await ask("show", name === "answers" ? { tab: "review" } : place);
    showScreen(name === "answers" ? { ...screen, card: null } : screen);
  });
}

// Acting

/** One at a time. Keys that are pressed meanwhile follow, unless the wait was long. */
function inTurn(action) {
  const turn = lastTurn.then(async () => {
    const began = performance.now();
    typedAhead ??= [];
    $("trouble").hidden = $("notice").hidden = true;
    try {
      await action();
      if (performance.now() - began > LONGEST_TYPING_AHEAD_MS) typedAhead = [];
    } catch (error) {
      typedAhead = [];
      throw error;
    } finally {
      replayKeys();
    }
  });
  lastTurn = turn.catch(() => {});
  typedAhead ??= [];
  return turn;
}

const run = (action) => inTurn(action).catch(complain);

function replayKeys() {
  const waiting = typedAhead;
  typedAhead = null;
  for (const { key, code, shiftKey, ctrlKey, metaKey } of waiting) {
    onKey({ key, code, shiftKey, ctrlKey, metaKey, target: document.activeElement, preventDefault() {} });
  }
}

function decide(decision) {
  const card = shown.card;
  return inTurn(async () => {
    if (shown.card !== card) return;
    const id = actions.newId();
    const screen = await ask("decide", { ...place, ...decision, id });
    actions.write([...(actions.read() ?? []), id]);
    showScreen(screen);
  });
}

function undo() {
  run(async () => {
    const ids = actions.read();
    if (ids?.length === 0) throw new Error("This tab has nothing more to undo.");
    const screen = await ask("undo", { id: ids?.at(-1) });
    if (ids) actions.write(ids.slice(0, -1));
    place = place.row ? { tab: "review", row: screen.card.row } : { tab: screen.tab };
    history.replaceState(null, "", place.row ? `#row-${place.row}` : `#${place.tab}`);
    showScreen(screen);
  });
}

const startAudit = (limit) => run(() => ask("audit", { tab: "audit", limit }).then(showScreen));

async function relabel(change) {
  const row = shown.card?.row.row;
  const screen = await ask("relabel", { tab: row ? place.tab : "teach", row, ...change });
  document.querySelector("dialog")?.close();
  if (row) showScreen(screen);
  else route();
}

function writeTable() {
  run(async () => {
    Object.assign($("notice"), { textContent: "Writing the table…", hidden: false });
    const { written, lines, notes } = await ask("write").finally(() => ($("notice").hidden = true));
    $("notice").hidden = false;
    $("notice").replaceChildren(h("div", {}, h("p", {}, h("strong", {}, "Written to "), h("code", {}, written)), h("p", {}, lines.join(" ")), notes.map((note) => h("p.note", {}, note))));
  });
}

function onKey(event) {
  if (event.isComposing || event.target.closest("dialog")) return;
  const isOurs = isLetter(event) || isUndo(event) || /^(Enter|Arrow)/.test(event.key);
  // A key that is held down must not decide rows that nobody has read.
  if (event.repeat && isOurs && !/^Arrow(Up|Down)/.test(event.key) && !(isInField(event) && shown.card?.editor.isTouched())) return event.preventDefault();
  if (typedAhead && isOurs) {
    typedAhead.push(event);
    return event.preventDefault();
  }
  const { card } = shown;
  const isWriting = isInField(event) && (card?.editor.isTouched() ?? true);
  if (isUndo(event) && !isWriting) undo();
  else if (!card && isInField(event) && isLetter(event) && !event.isTrusted) typeInto(event.target, event);
  else if (!card || (event.target.matches("select") && event.key !== "Enter")) return;
  else if (event.key === "Enter" && event.shiftKey && card.acceptGroup && !card.editor.isTouched()) card.acceptGroup();
  else if (isForControl(event) && !event.target.matches(".editor select")) return;
  else if (event.key === "ArrowRight" && !event.altKey && !card.editor.isTouched() && !(isInField(event) && event.target.value)) card.skip();
  else if (!card.editor.press(event)) return;
  event.preventDefault();
}

$("write").onclick = ({ target }) => (target.blur(), writeTable());
addEventListener("keydown", onKey);
addEventListener("hashchange", ({ oldURL }) => {
  lastSearch = /#find.*/.exec(oldURL)?.[0] ?? lastSearch;
  route();
});
route();
