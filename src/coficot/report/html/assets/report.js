// The address after `#` holds all the state, so a link or a reload shows the same thing.

const filters = byId("filters");
const FILTERS = [...filters.elements].map((control) => control.name);
let state = {};
let rows = [];
let page = 0;
let open;

function address(changes) {
  const fields = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
  return `#questions?${new URLSearchParams(fields)}`;
}

const linkToRow = ({ question, result }) =>
  address({ question: question.id, seed: severalSeeds && result.seed });

function go(hash) {
  history.replaceState(null, "", hash);
  follow();
}

function follow() {
  const browsing = location.hash.startsWith("#questions");
  for (const [view, shown] of [["summary", !browsing], ["questions", browsing]]) {
    byId(`${view}-view`).hidden = !shown;
    byId(`to-${view}`).ariaCurrent = shown ? "page" : null;
  }
  if (!browsing) return;
  const before = state;
  state = Object.fromEntries(new URLSearchParams(location.hash.slice("#questions".length)));
  state.strategy ||= filters.strategy.options[0].value;
  for (const name of FILTERS) filters[name].value = state[name] ?? "";
  byId("to-questions").href = address({});

  rows = matching(state);
  const inSeed = (result) => !state.seed || result.seed === state.seed;
  open = rows.find((row) => row.question.id === state.question && inSeed(row.result));
  page = Math.floor(Math.max(rows.indexOf(open), 0) / PAGE);
  drawList(rows, page, open, linkToRow);

  const unchanged = ["question", "seed", "strategy", "trace"].every((name) => before[name] === state[name]);
  if (unchanged) return;
  const question = questions.find(({ id }) => id === state.question);
  const results = question?.results.filter(inSeed) ?? [];
  const result = results.find(({ strategy }) => strategy === (state.trace ?? state.strategy)) ?? results[0];
  if (result) drawQuestion(question, result, ({ strategy }) => address({ trace: strategy }));
  else if (state.question) drawMessage(`This report has no result for question ${state.question}.`);
  else drawMessage("Choose a question, or step through them with ", h("kbd", {}, "j"), " and ", h("kbd", {}, "k"), ".");
}

function step(by) {
  const row = rows[open ? rows.indexOf(open) + by : page * PAGE];
  if (row) go(linkToRow(row));
}

function onKey(event) {
  const { key, target } = event;
  if (byId("questions-view").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("select, [type=search]")) return;
  const arrows = target.closest("#list") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const by = { j: 1, k: -1, ...arrows }[key];
  if (by) step(by);
  else if (key === "/") filters.text.select();
  else return;
  event.preventDefault();
}

addEventListener("hashchange", follow);
addEventListener("keydown", onKey);
filters.addEventListener("input", ({ target: { name, value } }) =>
  go(address({ [name]: value, ...(name === "strategy" && { trace: "" }) })));
filters.addEventListener("submit", (event) => {
  event.preventDefault();
  if (rows.length) go(linkToRow(rows[0]));
  byId("list").querySelector("a")?.focus();
});
byId("earlier").addEventListener("click", () => drawList(rows, --page, open, linkToRow));
byId("later").addEventListener("click", () => drawList(rows, ++page, open, linkToRow));
for (const chooser of document.querySelectorAll(".chooser")) {
  chooser.addEventListener("change", () => {
    for (const choice of chooser.closest("section").querySelectorAll("[data-choice]")) {
      choice.hidden = choice.dataset.choice !== chooser.value;
    }
  });
}
follow();
