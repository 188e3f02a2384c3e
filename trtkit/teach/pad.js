// A square to draw on with a mouse, pen or finger. Each finished stroke sends the picture to Python.
function render({ model, el }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 196, height: 196 });
  canvas.className = "trtkit-pad";
  canvas.setAttribute("aria-label", "Draw a digit here");
  canvas.style.cssText = "border:1px solid #888;background:white;cursor:crosshair;touch-action:none";
  const pen = canvas.getContext("2d");
  Object.assign(pen, { lineWidth: 15, lineCap: "round", lineJoin: "round" });

  let last = null;
  const lineTo = (event) => {
    const here = [event.offsetX, event.offsetY];
    pen.beginPath();
    pen.moveTo(...(last ?? here));
    pen.lineTo(here[0] + 0.01, here[1]); // a line of no length would leave no dot
    pen.stroke();
    last = here;
  };
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    lineTo(event);
  };
  canvas.onpointermove = (event) => last && lineTo(event);
  canvas.onpointerup = canvas.onpointercancel = () => {
    if (!last) return;
    last = null;
    model.set("png", canvas.toDataURL("image/png").split(",")[1]);
    model.save_changes();
  };
  model.on("change:png", () => model.get("png") || pen.clearRect(0, 0, canvas.width, canvas.height));
  el.append(canvas);
}
export default { render };
