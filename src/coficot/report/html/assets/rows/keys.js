// What a key means, whatever Caps Lock and the keyboard's layout say.

/** A letter of a layout that is not Latin stands for the one in its place. */
function keyOf(event) {
  const key = event.key ?? "";
  if (key.length !== 1) return key;
  const place = /^(?:Key|Digit)(\w)$/.exec(event.code)?.[1];
  return (/[ -~]/.test(key) || !place ? key : place).toLowerCase();
}

const isCommand = (event) => (event.ctrlKey || event.metaKey) && !event.altKey;
const isUndo = (event) => isCommand(event) && !event.shiftKey && keyOf(event) === "z";
const isLetter = (event) => [...(event.key ?? "")].length === 1 && !event.ctrlKey && !event.metaKey && !event.altKey;
const isInField = (event) => event.target.matches("input:not([type=checkbox]), textarea");

/** Enter and the space bar belong to a control that has the focus. */
const isForControl = (event) => ["Enter", " "].includes(event.key) && event.target.matches("button, a, summary, select, [type=checkbox]");

/** The page moves on after a click, so a double click's second would decide the next row. */
const onSingleClick = (action) => (event) => event.detail < 2 && action();

const hint = (...keys) => keys.map((key) => h("kbd", { "aria-hidden": "true" }, key));

// A menu that kept the focus would take the keys for itself.
document.getElementById("theme").addEventListener("change", ({ target }) => target.blur());
