// What the kernel explorer highlights, worked out from a scene (see kernel_scene.py). No drawing.
// A `view` is what the controls say: {launch, block, kind, number, step, moment}. Step -1 is the
// whole run, and `moment` is the load or store that a followed thread has come to, if any.
// The result is `highlights`: {text, accesses, earlier, race}.

const LANES = 32;
const isRead = (access) => access.stored === null;
const inBlock = (access, view) => access.launch === view.launch && access.block === view.block;
const isShared = (scene, access) => scene.grids[access.grid].role === "shared";
const count = (number, word) => `${number} ${word}${number === 1 ? "" : "s"}`;

// Gives each access its thread's access before it, and each read the write whose value it got.
function linked(scene) {
  const lastOfThread = new Map();
  const lastWrite = new Map();
  return scene.accesses.map(([launch, block, thread, barriers, line, grid, cell, stored], order) => {
    const access = { launch, block, thread, barriers, line, grid, cell, stored, order };
    const who = `${launch} ${block} ${thread}`;
    const owner = scene.grids[grid].role === "shared" ? `${launch} ${block}` : "";
    const where = `${owner} ${grid} ${cell}`;
    const isWhole = !scene.only || (launch === scene.only[0] && block === scene.only[1]);
    if (isWhole) access.previous = lastOfThread.get(who);
    lastOfThread.set(who, access);
    if (isRead(access)) access.origin = lastWrite.get(where);
    else lastWrite.set(where, access);
    return access;
  });
}

// A load gets what the last store left, since the emulator runs one thread at a time.
function valueOf(scene, access) {
  const before = scene.grids[access.grid].values[access.cell] ?? "uninit";
  return access.stored ?? access.origin?.stored ?? before;
}

// Whether an access is over by the view's moment or step. Each block has its own shared memory.
function hasHappened(scene, access, view) {
  if (!inBlock(access, view) && isShared(scene, access)) return false;
  if (view.moment) return access.order <= view.moment.order;
  if (inBlock(access, view)) return view.step < 0 || access.barriers <= view.step;
  return access.launch < view.launch || (access.launch === view.launch && view.step < 0);
}

function indexIn(number, sizes) {
  return sizes.map((size) => {
    const index = number % size;
    number = Math.floor(number / size);
    return index;
  });
}

function cellName(grid, cell) {
  return `${grid.name}[${indexIn(cell, [...grid.shape].reverse()).reverse().join(", ")}]`;
}

function threadName(scene, { launch, block, thread }) {
  const sizes = scene.launches[launch].block;
  const index = indexIn(thread, sizes).slice(0, sizes[2] > 1 ? 3 : 2);
  const axes = sizes[1] * sizes[2] > 1 ? ` (threadIdx ${index.join(", ")})` : "";
  return `thread ${thread}${axes} of block ${block}`;
}

const onLine = (access) => (access.line ? ` on line ${access.line}` : "");
const doer = (scene, access) => `${threadName(scene, access)}${onLine(access)}`;

// Such as "x[1, 3] = 7 (index 11)".
function inWords(scene, access) {
  const grid = scene.grids[access.grid];
  const index = grid.shape.length > 1 ? ` (index ${access.cell})` : "";
  return `${cellName(grid, access.cell)} = ${valueOf(scene, access)}${index}`;
}

function shouldBe(grid, cell) {
  return grid.expected[cell] ? ` In the end it should be ${grid.expected[cell]}.` : "";
}

// Such as "x[0, 3], x[0, 4] and 62 cells of tile".
function listed(scene, accesses) {
  const parts = scene.grids.flatMap((grid, number) => {
    const cells = new Set(accesses.filter((each) => each.grid === number).map((each) => each.cell));
    if (cells.size > 3) return [`${cells.size} cells of ${grid.name}`];
    return [...cells].map((cell) => cellName(grid, cell));
  });
  return parts.join(", ") || "nothing";
}

function highlightsOfThreads(scene, accesses, view) {
  const size = view.kind === "warp" ? LANES : 1;
  const own = accesses.filter(
    (each) =>
      inBlock(each, view) &&
      Math.floor(each.thread / size) === view.number &&
      (view.step < 0 || each.barriers === view.step),
  );
  const thread = threadName(scene, { ...view, thread: view.number });
  const who = size === 1 ? thread : `warp ${view.number} of block ${view.block}`;
  const read = listed(scene, own.filter(isRead));
  const written = listed(scene, own.filter((each) => !isRead(each)));
  const isStopped = size === 1 && scene.stopped?.join() === [view.launch, view.block, view.number].join();
  const end = isStopped && view.step < 0 ? " Then it comes to the error above." : "";
  return { text: `Here ${who} reads ${read}. It writes ${written}.${end}`, accesses: own };
}

function highlightsOfAccess(scene, access) {
  const grid = scene.grids[access.grid];
  const act = `Here ${doer(scene, access)} ${isRead(access) ? "loads" : "stores"}`;
  let more = shouldBe(grid, access.cell);
  if (access.origin) more = ` It was stored by ${doer(scene, access.origin)}.`;
  else if (isRead(access) && grid.role !== "input") more = " Nothing has been stored there yet.";
  return { text: `${act} ${inWords(scene, access)}.${more}`, accesses: [access] };
}

function highlightsOfRace(scene, accesses) {
  const pair = scene.race.map((order) => accesses[order]);
  const acts = pair.map(
    (each) => `${threadName(scene, each)} ${isRead(each) ? "reads" : "writes"} it${onLine(each)}`,
  );
  const cell = cellName(scene.grids[pair[0].grid], pair[0].cell);
  return { text: `A race on ${cell}: ${acts.join(", and ")}.`, accesses: pair, race: pair };
}

function highlightsOfCell(scene, accesses, view, number, cell) {
  const grid = scene.grids[number];
  const name = cellName(grid, cell);
  const isLocal = grid.role === "shared" || (grid.role === "input" && scene.only);
  const here = accesses.filter(
    (each) => each.grid === number && each.cell === cell && (!isLocal || inBlock(each, view)),
  );
  if (grid.role === "input") {
    const more = here.length > 1 ? `, and ${count(here.length - 1, "more time")}` : "";
    const [by] = here;
    const who = by ? `${doer(scene, by)}${more}` : "no thread";
    const scope = scene.only ? `In block ${view.block}, ` : "";
    return { text: `${scope}${name} = ${grid.values[cell]} is read by ${who}.`, accesses: here, by };
  }
  const writes = here.filter((each) => !isRead(each));
  const verdict = shouldBe(grid, cell);
  if (!writes.length) return { text: `No thread wrote ${name}.${verdict}`, accesses: [] };
  // Of a wrong element, it is the last store that counts.
  const write = writes.findLast((each) => verdict || hasHappened(scene, each, view));
  if (!write) {
    const by = writes.find((each) => inBlock(each, view)) ?? writes.at(-1);
    const when = inBlock(by, view) || by.launch > view.launch ? "later " : "";
    return { text: `${name} is written ${when}by ${doer(scene, by)}.`, accesses: [], by };
  }
  const written = `${name} = ${write.stored} was written by ${doer(scene, write)}.${verdict}`;
  if (scene.only && !inBlock(write, view)) return { text: written, accesses: [write], by: write };
  const sources = readsJustBefore(write);
  const earlier = allReadsBefore(scene, accesses, write);
  const fromInputs = (reads) => reads.filter((each) => scene.grids[each.grid].role === "input");
  const near = listed(scene, fromInputs(sources));
  const all = listed(scene, fromInputs(earlier));
  const more = all === near ? "" : ` With earlier reads: ${all}.`;
  const text = `${written} Read on the way${scene.only ? ", in this block" : ""}: ${near}.${more}`;
  return { text, accesses: [write, ...sources], earlier, by: write };
}

// What the thread read since its last write, followed back through whoever wrote those cells.
function readsJustBefore(write) {
  const writes = new Set([write]);
  const reads = [];
  for (const each of writes) {
    for (let read = each.previous; read && isRead(read); read = read.previous) {
      reads.push(read);
      if (read.origin) writes.add(read.origin);
    }
  }
  return reads;
}

// All that the value can depend on. With shuffles, that takes in what the whole warp has read.
function allReadsBefore(scene, accesses, write) {
  const warpOf = (access) => `${access.launch} ${access.block} ${Math.floor(access.thread / LANES)}`;
  const lastOfWarp = new Map();
  const previousInWarp = scene.shuffles && accesses.map((access) => {
    const previous = lastOfWarp.get(warpOf(access));
    lastOfWarp.set(warpOf(access), access);
    return previous;
  });
  const reached = new Set([write]);
  for (const each of reached) {
    const previous = scene.shuffles ? previousInWarp[each.order] : each.previous;
    if (previous) reached.add(previous);
    if (each.origin) reached.add(each.origin);
  }
  return [...reached].filter(isRead);
}
