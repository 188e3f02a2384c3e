// The kernel explorer's page. kernel_highlights.js, which comes before this, says what to highlight.

const ROLES = ["input", "shared", "output"];
const LEGEND = {
  read: "read",
  written: "written",
  earlier: "read earlier",
  wrong: "wrong",
  elsewhere: "another block's",
  empty: "not written",
};
const product = (sizes) => sizes.reduce((a, b) => a * b);

function addControls(parent, heading, scene) {
  const bar = add(parent, "div", "bar");
  const launch = addControl(bar, "select", "Launch", { hidden: scene.launches.length < 2 });
  scene.launches.forEach((each, n) => launch.add(new Option(`${n}: ${each.kernel}`, n)));
  const block = addControl(add(bar, "label", "", "Block "), "input", "Block", { type: "number" });
  const kind = addControl(bar, "select", "Thread or warp");
  kind.append(new Option("Thread", "thread"), new Option("Warp", "warp"));
  const number = addControl(bar, "input", "Number", { type: "number" });
  const back = addControl(bar, "button", "Previous step", { textContent: "\u2190" });
  const step = addControl(bar, "select", "Step");
  const next = addControl(bar, "button", "Next step", { textContent: "\u2192" });
  const race = add(bar, "button", "", "Show the race");
  race.hidden = !scene.race.length;
  const legend = add(heading, "span", "legend");
  for (const [name, words] of Object.entries(LEGEND)) add(legend, "span", name, words);
  return { launch, block, kind, number, back, step, next, race };
}

function addSource(parent, lines) {
  const panel = addControl(parent, "div", "Source", { className: "source", tabIndex: 0 });
  return lines.map((text, index) => {
    const row = add(panel, "div", "line");
    row.hidden = index === 0 && !text; // where a cell has its %%cuda
    add(row, "span", "number", index + 1);
    add(row, "span", "", text);
    return row;
  });
}

// The list of one thread's loads and stores. Choosing one goes to that moment.
function addTrail(parent) {
  const figure = add(parent, "figure", "trail");
  add(figure, "figcaption", "", "This thread's loads and stores: step with \u2191 and \u2193");
  return addControl(figure, "select", "Loads and stores", { size: 7 });
}

function fillTrail(trail, scene, accesses) {
  trail.replaceChildren();
  let group = trail;
  let barriers = 0;
  for (const access of accesses) {
    if (access.barriers !== barriers) {
      barriers = access.barriers;
      group = Object.assign(add(trail, "optgroup"), { label: `After barrier ${barriers}` });
    }
    const act = `${isRead(access) ? "load" : "store"} ${inWords(scene, access)}`;
    group.append(new Option(access.line ? `line ${access.line}: ${act}` : act, access.order));
  }
}

function addGrid(parent, grid) {
  const figure = add(parent, "figure");
  const shape = grid.shape.join(" \u00d7 ") || "1";
  const wrapped = grid.shape.at(-1) > grid.columns ? `, in lines of ${grid.columns}` : "";
  add(figure, "figcaption", "", `${grid.name} (${grid.role}, ${shape}${wrapped})`);
  const label = `${grid.name}: arrow keys point at a cell, and Enter follows its thread`;
  const box = addControl(figure, "div", label, { className: "grid", tabIndex: 0 });
  box.setAttribute("role", "application");
  box.dataset.name = grid.name;
  const hasValues = grid.size <= 256 && grid.columns <= 16;
  const side = Math.max(5, Math.min(12, Math.floor(200 / grid.columns)));
  box.style.gridTemplateColumns = `repeat(${grid.columns}, ${hasValues ? "var(--cell)" : `${side}px`})`;
  box.style.gridAutoRows = `${hasValues ? 17 : side}px`;
  const cells = Array.from({ length: grid.size }, () => add(box, "div"));
  grid.expected.forEach((value, cell) => value && cells[cell].classList.add("wrong"));
  return { box, cells, hasValues };
}

// As many digits as fit in five characters, such as 0.123 or -1e-5. Pointing gives them all.
function short(value) {
  const number = Number(value);
  if (value.length <= 5 || !Number.isFinite(number)) return value;
  const forms = [5, 4, 3, 2, 1].flatMap((digits) => [
    String(Number(number.toPrecision(digits))),
    number.toExponential(digits - 1).replace("+", ""),
  ]);
  return forms.find((text) => text.length <= 5) ?? forms.at(-1);
}

class Explorer {
  // askForBlock({launch, block}) makes Python send another scene, which comes to `take`.
  constructor(root, heading, scene, askForBlock) {
    this.scene = scene;
    this.accesses = linked(scene);
    this.askForBlock = askForBlock;
    const [launch, block, number] = scene.stopped ?? [0, 0, 0];
    this.view = { launch, block, kind: "thread", number, step: -1, moment: null };
    this.controls = addControls(root, heading, scene);
    this.status = add(root, "div", "status");
    this.status.setAttribute("role", "status");
    const body = add(root, "div", "body");
    const code = add(body, "div", "code");
    this.lines = addSource(code, scene.lines);
    this.trail = addTrail(code);
    this.panel = add(body, "div", "grids");
    const groups = ROLES.map(() => add(this.panel, "div", "group"));
    this.grids = scene.grids.map((grid) => addGrid(groups[ROLES.indexOf(grid.role)], grid));
    this.listenToControls();
    this.grids.forEach((grid, number) => this.listenToGrid(grid, number));
    if (scene.race.length) this.showRace();
    else this.choose({});
    whenLaidOut(body, () => this.revealTrouble());
  }

  // Does `action` once the scene has this block's accesses, which it may have to ask for.
  withBlock({ launch, block }, action) {
    const [heldLaunch, heldBlock] = this.scene.only ?? [launch, block];
    this.awaited = heldLaunch === launch && heldBlock === block ? null : { launch, block, action };
    if (!this.awaited) return action();
    this.chosen = { text: `Waiting for Python to send block ${block}\u2026`, accesses: [] };
    this.paint(this.chosen);
    this.askForBlock({ launch, block });
  }

  take(scene) {
    this.scene = scene;
    this.accesses = linked(scene);
    const [launch, block] = scene.only;
    const { awaited } = this;
    if (!awaited) this.choose({ launch, block }); // another view has asked
    else if (inBlock(awaited, { launch, block })) this.withBlock(awaited, awaited.action);
  }

  listenToControls() {
    const { kind, back, next, race } = this.controls;
    for (const name of ["launch", "block", "number", "step"]) {
      const control = this.controls[name];
      control.oninput = () => control.value && this.choose({ [name]: Number(control.value) });
      control.onblur = () => (control.value = this.view[name]); // it may have been left empty
    }
    kind.oninput = () => {
      const scale = kind.value === "warp" ? 1 / LANES : LANES;
      this.choose({ kind: kind.value, number: this.view.number * scale });
    };
    back.onclick = () => this.choose({ step: this.view.step - 1 });
    next.onclick = () => this.choose({ step: this.view.step + 1 });
    race.onclick = () => this.showRace();
    this.trail.oninput = () => this.goTo(this.accesses[this.trail.value]);
  }

  listenToGrid({ box, cells }, number) {
    let cursor = 0;
    let hovered = null;
    const point = (cell) => {
      cursor = cell;
      if (this.awaited) return undefined;
      const highlights = highlightsOfCell(this.scene, this.accesses, this.view, number, cell);
      const [raced] = this.chosen.race ?? [];
      this.paint(raced?.grid === number && raced.cell === cell ? this.chosen : highlights);
      cells[cell].classList.add("pointed");
      return highlights.by;
    };
    const pick = (cell) => {
      const by = point(cell);
      if (by) this.follow(by);
    };
    cells.forEach((element, cell) => {
      // Not on entering, which also happens when a step scrolls the grid under a resting pointer.
      element.onpointermove = () => {
        if (hovered !== cell) point(cell);
        hovered = cell;
      };
      element.onclick = () => pick(cell);
    });
    box.onfocus = () => point(cursor);
    box.onblur = () => this.paint(this.chosen);
    box.onpointerleave = () => {
      hovered = null;
      this.paint(this.chosen);
    };
    box.onkeydown = (event) => {
      const next = afterArrow(event.key, cursor, this.scene.grids[number].columns, cells.length);
      if (next !== undefined) point(next);
      else if (event.key === "Enter" || event.key === " ") pick(cursor);
      else return;
      event.preventDefault();
      reveal(this.panel, cells[cursor]);
    };
  }

  // Goes to the thread that made an access, at the moment when it does.
  follow(wanted) {
    const { launch, block, thread } = wanted;
    this.withBlock(wanted, () => {
      const keys = ["launch", "block", "thread", "barriers", "line", "grid", "cell", "stored"];
      const isLike = (each) => keys.every((key) => each[key] === wanted[key]);
      const access = this.accesses.includes(wanted) ? wanted : this.accesses.findLast(isLike);
      this.choose({ launch, block, kind: "thread", number: thread, step: -1 });
      this.trail.value = access.order;
      this.trail.focus({ preventScroll: true });
      this.goTo(access);
    });
  }

  goTo(access) {
    this.view.moment = access;
    this.show(highlightsOfAccess(this.scene, access));
    reveal(this.panel, this.grids[access.grid].cells[access.cell]);
  }

  showRace() {
    const { launch, block, thread, barriers } = this.accesses[this.scene.race[0]];
    this.withBlock({ launch, block }, () => {
      this.choose({ launch, block, kind: "thread", number: thread, step: barriers });
      this.show(highlightsOfRace(this.scene, this.accesses));
      this.revealTrouble();
    });
  }

  // Scrolls to the race, or else to the first wrong element.
  revealTrouble() {
    const cell = this.panel.querySelector(".race") ?? this.panel.querySelector(".wrong");
    if (cell) reveal(this.panel, cell, 20); // with room for the label under it
    this.paint(this.chosen);
  }

  // Changes the view, keeping each part of it within what exists.
  choose(changes) {
    const view = Object.assign(this.view, changes, { moment: null });
    const { grid, block } = this.scene.launches[view.launch];
    const limit = (name, least, most) => {
      view[name] = Math.max(least, Math.min(most, Math.floor(view[name])));
      Object.assign(this.controls[name], { min: least, max: most, value: view[name] });
    };
    limit("block", 0, product(grid) - 1);
    limit("number", 0, Math.ceil(product(block) / (view.kind === "warp" ? LANES : 1)) - 1);
    this.controls.launch.value = view.launch;
    this.controls.kind.value = view.kind;
    this.trail.replaceChildren();
    this.trail.parentElement.hidden = view.kind !== "thread";
    this.withBlock(view, () => {
      limit("step", -1, this.listSteps());
      const highlights = highlightsOfThreads(this.scene, this.accesses, view);
      if (view.kind === "thread") fillTrail(this.trail, this.scene, highlights.accesses);
      this.show(highlights);
    });
  }

  // Offers a step for each of the block's barriers, and returns how many there are.
  listSteps() {
    const own = this.accesses.filter((each) => inBlock(each, this.view));
    const barriers = own.at(-1)?.barriers ?? 0;
    const steps = this.controls.step;
    if (steps.length !== barriers + 2) {
      steps.replaceChildren(new Option("Whole kernel", -1), new Option("Before any barrier", 0));
      for (let n = 1; n <= barriers; n++) steps.add(new Option(`After barrier ${n}`, n));
    }
    return barriers;
  }

  show(highlights) {
    this.fill();
    this.chosen = highlights;
    this.paint(highlights);
  }

  // Shows what memory holds at the view's moment, or at the end of its step.
  fill() {
    const { scene, view } = this;
    const values = scene.grids.map((grid) => [...grid.values]);
    const writers = scene.grids.map(() => []); // of the cells that another block has yet to write
    for (const each of this.accesses) {
      if (isRead(each)) continue;
      const isBeside = each.launch === view.launch && each.block !== view.block;
      if (hasHappened(scene, each, view)) values[each.grid][each.cell] = each.stored;
      else if (isBeside && !isShared(scene, each)) writers[each.grid][each.cell] = `b${each.block}`;
    }
    this.grids.forEach(({ cells, hasValues }, number) => {
      cells.forEach((element, cell) => {
        const value = values[number][cell];
        const writer = value === undefined ? writers[number][cell] : undefined;
        element.classList.toggle("elsewhere", writer !== undefined);
        element.classList.toggle("empty", (value ?? writer) === undefined);
        element.classList.toggle("uninitialized", value === "uninit");
        if (!hasValues) return;
        element.textContent = short(value ?? writer ?? "");
        element.dataset.length = element.textContent.length;
      });
    });
  }

  paint({ text, accesses, earlier = [], race = [] }) {
    const names = ["read", "written", "earlier", "race", "pointed"];
    const body = this.panel.parentElement;
    const highlighted = body.querySelectorAll(names.map((name) => `.${name}`).join());
    highlighted.forEach((element) => element.classList.remove(...names));
    const cellOf = (access) => this.grids[access.grid].cells[access.cell];
    earlier.forEach((access) => cellOf(access).classList.add("earlier"));
    for (const access of accesses) {
      const name = isRead(access) ? "read" : "written";
      cellOf(access).classList.add(name);
      this.lines[access.line - 1]?.classList.add(name);
    }
    if (race.length) {
      cellOf(race[0]).classList.add("race");
      cellOf(race[0]).dataset.threads = `threads ${race[0].thread} and ${race[1].thread}`;
      const { columns } = this.scene.grids[race[0].grid];
      cellOf(race[0]).style.setProperty("--across", (race[0].cell % columns) / columns);
    }
    this.status.textContent = text;
    const lit = this.lines[accesses[0]?.line - 1];
    if (lit) reveal(lit.parentElement, lit);
  }
}

// A widget is drawn before it is on the page, where it has no size to scroll by.
function whenLaidOut(element, action) {
  const observer = new ResizeObserver(() => {
    if (!element.offsetHeight) return;
    observer.disconnect();
    action();
  });
  observer.observe(element);
}

function draw(el, shared) {
  const root = add(el, "div", "trtkit-explorer trtkit-kernel mathjax_ignore tex2jax_ignore");
  const { title, errors, notes, scene } = shared.get();
  const heading = add(root, "div", "heading");
  add(heading, "span", "title", title);
  const messages = add(root, "div", "messages");
  for (const text of errors) add(messages, "div", "error", `Error: ${text}`).role = "alert";
  for (const text of notes) add(messages, "div", "note", text);
  if (!scene?.grids.length) return undefined;
  const explorer = new Explorer(root, heading, scene, shared.send);
  return (page) => page.scene === explorer.scene || explorer.take(page.scene);
}
