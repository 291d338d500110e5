// A person's decisions. The browser keeps each under a key of its own, so that tabs cannot erase
// each other's, and each has its time, so that the newest wins wherever they meet.

function keepDecisions(taken, onChange) {
  const PAGE = `coficot-review:${location.pathname}`;
  const ROW = `${PAGE}:row:`;
  const earlier = new Map(taken.map((own) => [own.id, own]));
  const unstored = new Map();
  const undoable = [];

  function recall(key) {
    try { return unstored.has(key) ? unstored.get(key) : JSON.parse(localStorage.getItem(key)); } catch { return null; }
  }

  function remember(key, value) {
    try {
      localStorage.setItem(key, JSON.stringify(value));
      unstored.delete(key);
    } catch {
      unstored.set(key, value);
    }
  }

  /** Those of this browser, but for any that a run has taken in or overruled. */
  function changes() {
    const keys = new Set(unstored.keys());
    try { Object.keys(localStorage).forEach((key) => keys.add(key)); } catch {}
    return [...keys].filter((key) => key.startsWith(ROW)).map(recall).filter((own) => own && own.at > (earlier.get(own.id)?.at ?? 0));
  }

  function latest(id) {
    const own = recall(ROW + id);
    return own && own.at > (earlier.get(id)?.at ?? 0) ? own : earlier.get(id);
  }

  /** Later than what it replaces, even if that came from a clock that runs ahead. */
  function write({ id, row }, answer) {
    const own = { id, row, answer, at: Math.max(Date.now() / 1000, (latest(id)?.at ?? 0) + 0.001) };
    remember(ROW + id, { ...own, isSaved: false });
    return own;
  }

  function decide(row, answer) {
    const [stored, before] = [recall(ROW + row.id), latest(row.id)?.answer ?? null];
    undoable.push({ row, stored, before, answer });
    write(row, answer);
  }

  /** Gives the row. What was never saved leaves no trace, which could overrule a colleague. */
  function undo() {
    const last = undoable.pop();
    if (!last) return null;
    const now = recall(ROW + last.row.id);
    if (now?.answer !== last.answer) return last.row; // Another tab has decided it since.
    if (now.isSaved || now.undoesSaved) remember(ROW + last.row.id, { ...write(last.row, last.before), undoesSaved: true });
    else remember(ROW + last.row.id, last.stored);
    return last.row;
  }

  function download(name) {
    const own = changes();
    // Release 0.1 kept all under one key, and with no times.
    const old = (recall(PAGE) ?? []).flatMap(([, entry]) => (entry ? [{ ...entry, at: 1 }] : []));
    const all = new Map([...old, ...taken, ...own].map(({ id, row, answer, at }) => [id, { id, row, answer, at }]));
    const text = JSON.stringify({ format: 1, corrections: [...all.values()].sort((a, b) => a.row - b.row) }, null, 1);
    h("a", { href: URL.createObjectURL(new Blob([`${text}\n`], { type: "application/json" })), download: name }).click();
    for (const entry of own) remember(ROW + entry.id, { ...entry, isSaved: true });
  }

  const isUnsaved = () => changes().some((own) => !own.isSaved);
  addEventListener("storage", ({ key }) => key?.startsWith(ROW) && onChange(key.slice(ROW.length)));
  addEventListener("beforeunload", (event) => unstored.size && isUnsaved() && event.preventDefault());
  return {
    decide, undo, download, isUnsaved,
    answer: (id) => latest(id)?.answer ?? null,
    answered: () => new Set([...new Map([...taken, ...changes()].map((own) => [own.id, own.answer]))].filter(([, answer]) => answer != null).map(([id]) => id)),
  };
}
