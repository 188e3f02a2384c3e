// An input grid and an output grid. Pointing at an output cell, or tabbing to it, marks the inputs behind it.
function grid(title, rows, kind) {
  const figure = document.createElement("figure");
  figure.style.margin = "0";
  const caption = figure.appendChild(document.createElement("figcaption"));
  caption.textContent = `${title}: ${rows.length} rows, ${rows[0]?.length ?? 0} columns`;
  const table = figure.appendChild(document.createElement("table"));
  table.className = `trtkit-cells ${kind}`;
  const label = (line, text) => (line.appendChild(document.createElement("th")).textContent = text);
  const head = table.insertRow();
  ["", ...(rows[0] ?? []).keys()].forEach((text) => label(head, text));
  const cells = rows.flatMap((row, number) => {
    const line = table.insertRow();
    label(line, number);
    return row.map((value) => Object.assign(line.insertCell(), { textContent: value }));
  });
  return [figure, cells];
}

function render({ model, el }) {
  const panel = el.appendChild(document.createElement("div"));
  panel.style.cssText = "display:flex;flex-wrap:wrap;gap:30px;align-items:flex-start;color:var(--jp-content-font-color1)";
  const draw = () => {
    const { input, output, behind } = model.get("cells");
    if (!output) return panel.replaceChildren();
    const [left, inputs] = grid("input", input, "input");
    const [right, outputs] = grid("output", output, "output");
    const mark = (chosen) => {
      inputs.forEach((cell, i) => cell.classList.toggle("marked", behind[chosen].includes(i)));
      outputs.forEach((cell, i) => cell.classList.toggle("marked", i === chosen));
    };
    outputs.forEach((cell, i) => {
      cell.tabIndex = 0;
      cell.onpointerenter = cell.onfocus = () => mark(i);
    });
    if (outputs.length) mark(0);
    panel.replaceChildren(left, right);
  };
  model.on("change:cells", draw);
  draw();
}
export default { render };
