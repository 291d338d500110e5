// An object as a form, built from its schema. A field that nobody touched keeps its exact value.
//
// A field has an `element`, and `read(path)`, which gives `undefined` for one that is left empty.

const DEEPEST_FORM = 4;

function objectEditor({ type, answer, give, refuse }) {
  const root = JSON.parse(type.schema);
  const shown = new Map();
  let isTouched = false;

  /** A nullable field is edited as the type that it otherwise has. */
  function field(name, given, value, depth, isRequired) {
    const whole = resolved(given, root);
    const branches = (whole.anyOf ?? whole.oneOf ?? whole.allOf ?? [{}]).map((own) => resolved(own, root)).filter((own) => own.type !== "null");
    const schema = { ...(branches.length === 1 && branches[0]), ...whole };
    const types = (branches.length > 1 ? branches : [schema]).flatMap((own) => own.type ?? []).filter((own) => own !== "null");
    const isNullable = !problems(given, null, root).length;
    const make = depth > DEEPEST_FORM ? jsonField : schema.properties ? recordField : isRecord(schema.items) && !schema.prefixItems ? listField
      : schema.enum || String(types) === "boolean" ? menuField
        : types.length && types.every((own) => ["string", "integer", "number"].includes(own)) ? lineField : jsonField;
    const own = make({ name, schema, types, value, depth, field, isOptional: isNullable || !isRequired });
    const problem = h("p.problem", { hidden: true });
    const isGroup = [recordField, listField].includes(make);
    const element = h(isGroup ? ".group" : ".field", isGroup ? { role: "group", "aria-label": name } : {},
      h(isGroup ? "div" : "label", {}, depth > 0 && h("span.name", {}, readable(name), whole.description && h("span.meaning", {}, whole.description)), own.element), problem);
    let isChanged = value === undefined;
    element.addEventListener("input", () => (isChanged = true));
    function read(path) {
      shown.set(canonical(path), problem);
      const now = own.read(path);
      if (!isChanged) return value;
      return now === undefined && isNullable ? null : now;
    }
    return { element, read };
  }

  const form = field("The right answer", root, answer == null ? undefined : parseJson(answer), 0, true);
  form.element.addEventListener("input", () => (isTouched = true));

  function submit() {
    if (!isTouched && answer != null) return give(answer);
    for (const problem of shown.values()) problem.hidden = true;
    shown.clear();
    let found, value;
    try {
      value = form.read([]);
      found = value === undefined ? [[[], "Give an answer."]] : problems(root, value, root);
    } catch (error) {
      if (!error.cause) throw error;
      found = [[error.cause, error.message]];
    }
    if (!found.length) return give(jsonText(value));
    for (const [path, message] of found) {
      if (path.length) Object.assign(shown.get(canonical(path)) ?? {}, { textContent: message, hidden: false });
    }
    const [path, message] = found[0];
    shown.get(canonical(path))?.parentElement.querySelector("input, select, textarea")?.focus();
    refuse(path.length ? `${path.join(".")}: ${message}` : message);
  }

  function press(event) {
    if (event.key !== "Enter" || (event.target.matches("textarea") && !isCommand(event))) return false;
    submit();
    return true;
  }

  const focus = () => form.element.querySelector("input, select, textarea, button")?.focus({ preventScroll: true });
  return { element: [form.element, confirmButton(submit)], focus, isTouched: () => isTouched, press };
}

function recordField({ schema, value, depth, field, isOptional }) {
  const given = isRecord(value) ? value : {};
  const fields = Object.entries(schema.properties).map(([name, own]) =>
    [name, field(name, own, Object.hasOwn(given, name) ? given[name] : undefined, depth + 1, schema.required?.includes(name))]);
  function read(path) {
    const entries = Object.entries({ ...given, ...Object.fromEntries(fields.map(([name, own]) => [name, own.read([...path, name])])) });
    const isEmpty = entries.every(([, own]) => own == null || own.length === 0);
    return isEmpty && isOptional && depth ? undefined : Object.fromEntries(entries.filter(([, own]) => own !== undefined));
  }
  return { element: fields.map(([, own]) => own.element), read };
}

function listField({ name, schema, value, depth, field }) {
  const items = new Set();
  const changed = () => add.dispatchEvent(new Event("input", { bubbles: true }));
  function item(own) {
    const made = field(name, schema.items, own, depth + 1, true);
    const remove = () => (items.delete(made), element.remove(), changed());
    const element = h(".item", {}, made.element, h("button", { "aria-label": `Remove from ${name}`, onclick: remove }, "×"));
    items.add(made);
    return element;
  }
  const add = h("button.add", { onclick: () => {
    add.before(item(undefined));
    add.previousElementSibling.querySelector("input, select, textarea")?.focus();
    changed();
  } }, depth ? `Add to ${name}` : "Add an item");
  function read(path) {
    const values = [];
    for (const own of items) values.push(...[own.read([...path, values.length])].filter((found) => found !== undefined));
    return values;
  }
  return { element: [(Array.isArray(value) ? value : []).map(item), add], read };
}

function menuField({ name, schema, value }) {
  const choices = (schema.enum ?? [true, false]).filter((own) => own !== null);
  const option = (own) => h("option", { selected: canonical(own) === canonical(value) }, typeof own === "boolean" ? (own ? "yes" : "no") : typeof own === "string" ? readable(own) : canonical(own));
  const element = h("select", { "aria-label": name }, h("option"), choices.map(option));
  return { element, read: () => choices[element.selectedIndex - 1] };
}

function lineField({ name, types, value }) {
  const text = value == null ? "" : typeof value === "string" ? value : jsonText(value);
  const isText = types.includes("string");
  const element = text.includes("\n") ? h("textarea", { rows: 3 }, text) : h("input", { type: "text", value: text, inputmode: !isText && "decimal", autocomplete: "off" });
  Object.assign(element, { ariaLabel: name, dir: "auto" });
  function read() {
    const typed = element.value.trim();
    return types.some((own) => own !== "string") && NUMBER.test(typed) ? new Digits(typed) : typed || undefined;
  }
  return { element, read };
}

function jsonField({ name, value }) {
  const element = h("textarea.code", { "aria-label": name, rows: 3, placeholder: "JSON" }, value === undefined ? "" : jsonText(value));
  function read(path) {
    try {
      return element.value.trim() ? parseJson(element.value) : undefined;
    } catch (error) {
      throw new Error(`This is not JSON: ${error.message}`, { cause: path });
    }
  }
  return { element, read };
}
