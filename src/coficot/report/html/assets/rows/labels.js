// One label or several, found by a few letters of a name or a description.

const FEW_LABELS = 9;
const LISTED_LABELS = 100;

const searchable = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

/** The best first: the name itself, its start, its words' starts, any part of it, its description. */
function findLabels({ labels, meanings }, query) {
  const wanted = searchable(query) || query.trim();
  const words = wanted.split(" ");
  const rank = (label) => {
    const name = searchable(label) || label;
    const found = [
      label === query,
      name === wanted,
      name.startsWith(wanted),
      words.every((word) => ` ${name}`.includes(` ${word}`)),
      words.every((word) => name.includes(word)),
      words.every((word) => ` ${name} ${searchable(meanings.get(label) ?? "")}`.includes(` ${word}`)),
    ];
    return found.indexOf(true);
  };
  return labels.map((label) => [rank(label), label]).filter(([own]) => own >= 0).sort((a, b) => a[0] - b[0]).map(([, label]) => label);
}

function labelEditor({ type, answer, candidates, give, refuse, onNewLabel }) {
  const isSeveral = type.kind === "labels";
  const meanings = new Map(type.meanings);
  const supports = new Map(isSeveral ? [] : candidates.map((own) => [own.answer, own.support]));
  const chosen = new Set(answer == null ? [] : isSeveral ? JSON.parse(answer) : [answer]);
  // A few labels keep their places, so that the fingers can learn their digits.
  const likely = type.labels.length > FEW_LABELS ? [...chosen, ...supports.keys()] : [];
  const hasDigits = !type.labels.some((label) => /^[-−]?\d/.test(label));
  const search = h("input", { type: "search", "aria-label": "Find a label", placeholder: "Type to find a label", dir: "auto", autocomplete: "off", oninput: list });
  const options = h(".options", { role: "group", "aria-label": "Labels" });
  let listed, active, isTouched = false;

  function list() {
    const query = search.value.trim();
    const all = query ? findLabels({ labels: type.labels, meanings }, query) : [...new Set([...likely, ...type.labels])];
    listed = all.filter((label) => type.labels.includes(label)).slice(0, LISTED_LABELS);
    active = query ? 0 : isSeveral ? -1 : listed.indexOf(answer);
    draw();
  }

  function draw() {
    const query = search.value.trim();
    const isNew = onNewLabel && query && !type.labels.some((label) => searchable(label) === searchable(query));
    options.replaceChildren(...listed.map((label, place) =>
      h(`button.choice${place === active ? ".active" : ""}`, { tabindex: -1, "aria-pressed": isSeveral && String(chosen.has(label)), onclick: onSingleClick(() => take(label)) },
        hasDigits && !query && place < FEW_LABELS && hint(place + 1),
        h("span.name", {}, h("strong", { dir: "auto" }, readable(label)), meanings.has(label) && h("span.meaning", { dir: "auto" }, readable(meanings.get(label)))),
        Boolean(supports.get(label)) && h("span.support", {}, supports.get(label)),
        place === active && hint("Enter"))));
    if (listed.length === LISTED_LABELS) options.append(h("p.note", {}, "Type to find any others."));
    if (isNew) options.append(h("button.add", { onclick: () => onNewLabel(query) }, `Add “${query}” as a label`));
    options.children[active]?.scrollIntoView({ block: "nearest" });
  }

  function take(label) {
    if (!isSeveral) return give(label);
    if (!chosen.delete(label)) chosen.add(label);
    isTouched = true;
    if (!search.value) return draw();
    search.value = "";
    likely.push(...(type.labels.length > FEW_LABELS ? [label] : []));
    list();
  }

  const submit = () => give(isTouched || answer == null ? JSON.stringify(type.labels.filter((label) => chosen.has(label))) : answer);

  function enter() {
    if (isSeveral && !search.value) submit();
    else if (listed[active]) take(listed[active]);
    else refuse(search.value ? `“${search.value}” is not one of the labels.` : "Choose a label first.");
  }

  function press(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const digit = !search.value && isLetter(event) && /^\d$/.test(event.key) && event.key;
    const byDigit = digit && (hasDigits ? listed[digit - 1] : onlyOne(type.labels, digit));
    if (move) {
      active = Math.max(Math.min(active + move, listed.length - 1), 0);
      draw();
    } else if (event.key === "Enter") enter();
    else if (byDigit) take(byDigit);
    else if (event.key === " " && !search.value) isSeveral && listed[active] && take(listed[active]);
    else return isLetter(event) && typeInto(search, event);
    return true;
  }

  list();
  return {
    element: [search, options, isSeveral && confirmButton(submit)],
    focus: () => search.focus({ preventScroll: true }),
    isTouched: () => isTouched || search.value !== "",
    press,
  };
}

/** The answer that was typed, unless it may be the start of a longer one. */
function onlyOne(answers, typed) {
  const found = answers.filter((answer) => answer.startsWith(typed));
  return found.length === 1 && found[0] === typed ? typed : null;
}
