// Asking the server. Nothing is shown as decided before the server has stored it.

const $ = (id) => document.getElementById(id);
const TOKEN = new URLSearchParams(location.search).get("token");
const GONE = "coficot label is not answering, so nothing new can be saved. Start it again, and open the address that it prints.";

async function ask(name, body = {}) {
  const request = { method: "POST", headers: { "X-Token": TOKEN, "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${name}`, request).catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  if (!response.ok) throw new Error(await response.text());
  const reply = await response.json();
  if (reply.problem) throw new Error(reply.problem);
  return reply;
}

/** This tab's actions, which outlast a reload. A tab that has made none undoes the last of any. */
const actions = {
  read() {
    try { return JSON.parse(sessionStorage.getItem("coficot-actions")) ?? this.kept; } catch { return this.kept; }
  },
  write(ids) {
    this.kept = ids.slice(-500);
    try { sessionStorage.setItem("coficot-actions", JSON.stringify(this.kept)); } catch {}
  },
  newId: () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36),
};

const roughly = (number) => number.toLocaleString("en", { maximumSignificantDigits: 2 });
const spending = ({ tokens, cost }) => `${count(tokens)} tokens${cost == null ? "" : `, at a cost of ${roughly(cost)}`}`;
const limitText = (share) => `${+(100 * share).toFixed(4)}%`;

/** Draws only what has changed, so that a poll moves no focus and closes no menu. */
function drawIfChanged(element, state, build) {
  const key = JSON.stringify(state);
  if (element.drawn !== key) element.replaceChildren(h("div", {}, build()));
  element.drawn = key;
}
