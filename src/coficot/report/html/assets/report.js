// The address after `#` holds all the state, so a link, a reload or Back shows the same thing.

const filters = byId("filters");
const STRATEGIES = [...filters.strategy.options].map(({ value }) => value);
const CLOSED = { question: "", seed: "", trace: "", chain: "" };
let state = {};
let rows = [];
let page = 0;
let open;
let typedIn;

function hashOf(view, fields) {
  const query = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  return `#${view}${query && "?"}${query}`;
}

const address = (changes) =>
  hashOf("questions", { ...state, ...("chain" in changes && { round: "" }), ...changes });
const linkToRow = ({ question, result }) =>
  address({ question: question.id, seed: severalSeeds && result.seed, chain: "", page: "" });
const linkToTrace = (trace) => address({ trace, chain: "" });

function go(hash, { replace = false } = {}) {
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
  follow();
}

function follow() {
  const view = location.hash.startsWith("#questions") ? "questions" : "summary";
  const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(`#${view}`.length)));
  const arrived = byId(`${view}-view`).hidden;
  for (const name of ["summary", "questions"]) {
    byId(`${name}-view`).hidden = name !== view;
    byId(`to-${name}`).ariaCurrent = name === view ? "page" : null;
  }
  byId(`to-${view}`).href = hashOf(view, fields);
  typedIn = null;
  if (view === "summary") return showChoices(fields);
  if (arrived) scrollTo(0, 0);
  showQuestions(fields, arrived);
}

// The summary

const choosers = [...document.querySelectorAll(".chooser")];

function showChoices(fields) {
  for (const chooser of choosers) {
    const options = [...chooser.options];
    const chosen = options.find(({ value }) => value === fields[chooser.name]);
    (chosen ?? options.find(({ defaultSelected }) => defaultSelected)).selected = true;
    for (const choice of chooser.closest("section").querySelectorAll("[data-choice]")) {
      choice.hidden = choice.dataset.choice !== chooser.value;
    }
  }
}

const choose = () => go(hashOf("summary", Object.fromEntries(choosers.map(({ name, value }) => [name, value]))));

// The questions

function showQuestions(fields, arrived) {
  const before = state;
  state = { ...fields, strategy: fields.strategy || STRATEGIES[0] };
  for (const control of filters.elements) {
    const value = state[control.name] ?? "";
    if (control.value !== value) control.value = value;
    if (value && control.closest("details")) control.closest("details").open = true;
  }
  byId("questions-view").classList.toggle("reading", Boolean(state.question));
  const wasInList = byId("list").contains(document.activeElement);
  showList();
  const changed = (name) => before[name] !== state[name];
  const moved = arrived || changed("question") || changed("seed");
  if (moved || ["strategy", "trace", "chain", "round"].some(changed)) showOpenQuestion();
  else linkTabs(linkToTrace);
  // The trace takes the focus, so that PageDown scrolls it.
  if (state.question && (moved || wasInList)) pane.focus({ preventScroll: true });
  else if (wasInList || (before.question && !state.question)) focusList(before.question);
}

const inSeed = ({ seed }) => !state.seed || seed === state.seed;

function showList() {
  rows = matching(state);
  open = rows.find(({ question, result }) => question.id === state.question && inSeed(result));
  const lastPage = Math.ceil(rows.length / PAGE) - 1;
  const wanted = (parseInt(state.page) || Math.floor(rows.indexOf(open) / PAGE) + 1) - 1;
  page = Math.max(Math.min(wanted, lastPage), 0);
  drawList(rows, page, open, linkToRow);
  byId("to-list").href = address({ ...CLOSED, page: page && page + 1 });
  // A disabled button would drop the focus.
  byId("earlier").ariaDisabled = page === 0;
  byId("later").ariaDisabled = page >= lastPage;
  byId("previous").ariaDisabled = !neighbour(-1);
  byId("next").ariaDisabled = !neighbour(1);
}

function showOpenQuestion() {
  const strategy = state.trace || state.strategy;
  if (!STRATEGIES.includes(strategy)) return drawMessage(`This report has no strategy ${strategy}.`);
  if (!state.question) {
    return drawMessage("Choose a question, or step through them with ", h("kbd", {}, "j"), " and ", h("kbd", {}, "k"), ".");
  }
  const question = named(state.question);
  const resultOf = (name, isInSeed) => question?.results.find((own) => own.strategy === name && isInSeed(own));
  const result = resultOf(strategy, inSeed);
  if (!result) {
    const seed = state.seed ? `, seed ${state.seed}` : "";
    return drawMessage(`This report has no result for question ${state.question}${seed}.`);
  }
  const rivals = STRATEGIES.map((name) => resultOf(name, ({ seed }) => seed === result.seed));
  drawQuestion(question, result, rivals, linkToTrace, { chain: state.chain, round: state.round, onChain });
}

/** The viewer has opened the chain already, so the state changes first and nothing is redrawn. */
function onChain(chain, round) {
  Object.assign(state, { chain, round: round || undefined });
  go(address({}), { replace: true });
}

function focusList(id) {
  const at = rows.findIndex(({ question }) => question.id === id) - page * PAGE;
  (byId("list").children[at]?.firstChild ?? byId("list").querySelector("[tabindex='0']"))?.focus();
}

const neighbour = (by) => (open ? rows[rows.indexOf(open) + by] : rows[page * PAGE]);

function step(by, options) {
  if (neighbour(by)) go(linkToRow(neighbour(by)), options);
}

function onKey(event) {
  const { key, target, repeat } = event;
  if (byId("questions-view").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Enter" && target === filters.text) openFound();
  else if (target.matches("select, [type=search], [type=number]")) return;
  else if (key === "j" || key === "k") step(key === "j" ? 1 : -1, { replace: repeat });
  else if ((key === "ArrowDown" || key === "ArrowUp") && target.closest("#list")) {
    step(key === "ArrowDown" ? 1 : -1, { replace: repeat });
    focusList();
  } else if (key === "/") {
    if (!filters.offsetParent) go(byId("to-list").hash);
    filters.text.select();
    filters.text.focus();
  } else return;
  event.preventDefault();
}

/** An id opens its question even where the other filters hide it. */
function openFound() {
  const question = named(state.text?.trim());
  if (question && question !== rows[0]?.question) go(address({ ...CLOSED, question: question.id }));
  else if (rows.length) go(linkToRow(rows[0]));
}

/** All that is typed in one box is one step back. */
function onFilter({ target }) {
  const shown = target.name === "strategy" && { trace: "", chain: "" };
  go(address({ [target.name]: target.value, page: "", ...shown }), { replace: target === typedIn });
  if (target.matches("input")) typedIn = target;
}

function onClick(id, action) {
  byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || action());
}

// Unlike `hashchange`, this comes before the browser scrolls back to where the reader was.
addEventListener("popstate", follow);
addEventListener("keydown", onKey);
filters.addEventListener("input", onFilter);
for (const chooser of choosers) chooser.addEventListener("change", choose);
onClick("earlier", () => go(address({ page })));
onClick("later", () => go(address({ page: page + 2 })));
onClick("previous", () => step(-1));
onClick("next", () => step(1));
follow();
