// A rating. A digit is that rating, as soon as no other begins with it.

const MOST_BUTTONS = 11;

function ratingEditor({ type: { low, high, points }, answer, give, refuse }) {
  const field = h("input", { type: "text", inputmode: "decimal", "aria-label": "The right answer", placeholder: `${low} to ${high}`, autocomplete: "off" });
  const confirm = h("button.primary", { onclick: onSingleClick(submit) });
  const nameButton = () => confirm.replaceChildren(answer == null || field.value ? "Confirm" : `Accept ${answer}`, ...hint("Enter"));
  field.addEventListener("input", () => (onlyOne(points, field.value) ? give(field.value) : nameButton()));
  nameButton();

  function submit() {
    const text = field.value.trim().replace(",", ".").replace(/^\./, "0.");
    if (!text && answer != null) give(answer);
    else if (/^-?\d{1,15}(\.\d{1,15})?$/.test(text) && low <= +text && +text <= high) give(String(+text));
    else refuse(`Give a number from ${low} to ${high}.`);
  }

  function press(event) {
    if (event.key !== "Enter") return isLetter(event) && /[\d.,-]/.test(keyOf(event)) && typeInto(field, event, keyOf(event));
    submit();
    return true;
  }

  const button = (point) => h(`button.choice${point === answer ? ".active" : ""}`, { onclick: onSingleClick(() => give(point)) }, point);
  return {
    element: [
      points.length <= MOST_BUTTONS && h(".points", { role: "group", "aria-label": "Ratings" }, points.map(button)),
      h(".line", {}, field, confirm),
    ],
    focus: () => field.focus({ preventScroll: true }),
    isTouched: () => field.value !== "",
    press,
  };
}
