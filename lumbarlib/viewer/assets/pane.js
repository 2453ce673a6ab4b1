// One picture: a slice of a stack with its marks, the graded region and the overlay.
const USUAL_SPAN_MM = 110;
const MIN_DRAG_PX = 4;
const GRAB_PX = 30;
const ON_SLICE_MM = 8;
const AMBER = "#ffa90e";

class Pane {
  // `viewer` holds the study and what both panes share. `view` is 0 for a finding's own plane, and 1 for the other.
  constructor(viewer, view) {
    Object.assign(this, { viewer, view, spanMm: USUAL_SPAN_MM, stack: null, pixels: null, dragged: null });
    const name = view ? "The other plane" : "The graded plane";
    this.canvas = el("canvas", { tabIndex: 0, role: "img", "aria-label": name });
    this.caption = el("p", { className: "caption" });
    this.edges = ["left", "right", "top", "bottom"].map((edge) => el("b", { className: `side ${edge}` }));
    this.ends = [el("b"), el("b")];
    this.slider = el("input", { type: "range", min: 0, "aria-label": "Slice" });
    this.slider.oninput = () => this.goTo(Number(this.slider.value));
    this.bar = el("div", { className: "bar" },
      this.ends[0], this.slider, this.ends[1],
      button("−", () => this.zoom(1 / ZOOM_STEP), { "aria-label": "Zoom out" }),
      button("+", () => this.zoom(ZOOM_STEP), { "aria-label": "Zoom in" }),
      button("◎", () => this.backToFinding(), { "aria-label": "Back to the finding", title: "Back to the finding" }),
    );
    const picture = el("div", { className: "picture" }, this.canvas, this.edges);
    this.element = el("section", { className: `pane ${view ? "other" : "own"}` }, this.caption, picture, this.bar);
    for (const listen of [listenToWheel, listenToKeys, listenToPointers]) listen(this);
    new ResizeObserver(() => this.draw()).observe(picture);
  }

  get slice() {
    return this.stack?.[this.index];
  }

  get pxPerMm() {
    return Math.min(this.canvas.clientWidth, this.canvas.clientHeight) / this.spanMm;
  }

  // A finding that has no point yet gets one to drag in the middle of the picture.
  get point() {
    return this.dragged ?? this.viewer.finding.point ?? (this.canMove ? this.centre : null);
  }

  get canMove() {
    return this.viewer.moving && this.view === 0;
  }

  show({ sequence, index }, keepPlace) {
    Object.assign(this, { sequence, home: index, stack: this.viewer.study.stacks[sequence], dragged: null });
    this.bar.inert = !this.stack;
    if (this.stack) {
      if (!keepPlace) this.centre = this.viewer.finding.point ?? this.stack[index].centre;
      return this.goTo(index);
    }
    this.caption.textContent = `This study has no ${sequence}.`;
    for (const mark of [...this.edges, ...this.ends]) mark.textContent = "";
    this.element.ariaBusy = "false";
    this.shown = null;
    this.draw();
  }

  backToFinding() {
    this.spanMm = USUAL_SPAN_MM;
    return this.show({ sequence: this.sequence, index: this.home });
  }

  step(slices) {
    if (this.stack) this.goTo(clamp(this.index + slices, 0, this.stack.length - 1));
  }

  // The caption and the marks change together with the pixels, so that they never describe another slice.
  async goTo(index) {
    const { stack, sequence } = this;
    this.index = index;
    Object.assign(this.slider, { max: stack.length - 1, value: index });
    this.element.ariaBusy = "true";
    const pixels = await this.viewer.slices.get(sequence, index);
    if (stack !== this.stack || index !== this.index) return;
    this.element.ariaBusy = "false";
    const slice = stack[index];
    this.shown = { slice, pixels, image: pixels && windowed(pixels, this.viewer.window) };
    this.edges.forEach((mark, i) => (mark.textContent = SIDES[slice.plane].edges[i]));
    this.ends.forEach((mark, i) => (mark.textContent = SIDES[slice.plane].ends[i]));
    const place = `slice ${slice.number} of ${slice.of} · ${positionText(slice)}`;
    this.caption.textContent = [`${sequence}, series ${slice.series}`, place, ...this.remarks()].join(" · ");
    this.viewer.drawPanes();
    setTimeout(() => this.decodeNeighbours(), 30); // once this slice is on the screen
  }

  decodeNeighbours() {
    if (this.viewer.slices.stopped) return;
    for (const index of [this.index + 1, this.index - 1]) {
      if (this.stack?.[index]) this.viewer.slices.get(this.sequence, index);
    }
  }

  remarks() {
    const { point } = this.viewer.finding;
    if (!this.shown.pixels) return ["cannot be decoded"];
    if (!point) return [];
    const awayMm = Math.abs(inSlice(this.slice, point)[2]);
    if (this.index !== this.home || awayMm > ON_SLICE_MM) return [`${awayMm.toFixed(0)} mm from the point`];
    return this.view ? [] : ["graded"];
  }

  applyWindow() {
    if (this.shown?.pixels) this.shown.image = windowed(this.shown.pixels, this.viewer.window);
    this.draw();
  }

  adjustWindow(right, down) {
    const { level, width } = this.viewer.window;
    this.viewer.setWindow(level + down / 2, width + right);
  }

  zoom(factor) {
    this.spanMm = clamp(this.spanMm / factor, 15, 600);
    this.draw();
  }

  movedBy(point, right, down) {
    const [across, along] = inSlice(this.slice, point);
    return inPatient(this.slice, across + right / this.pxPerMm, along + down / this.pxPerMm);
  }

  pan(right, down) {
    if (this.slice) this.centre = this.movedBy(this.centre, -right, -down);
    this.draw();
  }

  // Start to drag the point, if `place` is near it. That puts it on the slice that is shown.
  grab(place) {
    this.dragged = null;
    this.draggedPx = 0;
    if (place && this.canMove && this.shown) {
      const [x, y] = this.onScreen(inSlice(this.slice, this.point));
      if (Math.hypot(x - place[0], y - place[1]) <= GRAB_PX) this.dragged = this.movedBy(this.point, 0, 0);
    }
    this.draw();
  }

  drag(right, down) {
    this.dragged = this.movedBy(this.dragged, right, down);
    this.draggedPx += Math.hypot(right, down);
    this.draw();
  }

  // A click or a tap saves nothing, although on another slice it has put the point there.
  drop() {
    if (this.dragged && this.draggedPx >= MIN_DRAG_PX) this.viewer.move(this.dragged);
    else this.grab(null);
  }

  onScreen([right, down]) {
    const [centreRight, centreDown] = inSlice(this.shown.slice, this.centre);
    const { clientWidth, clientHeight } = this.canvas;
    return [clientWidth / 2 + (right - centreRight) * this.pxPerMm, clientHeight / 2 + (down - centreDown) * this.pxPerMm];
  }

  // The left, top, width and height on the screen of a box with this centre and size in millimetres.
  box([right, down], [width, height]) {
    return [...this.onScreen([right - width / 2, down - height / 2]), width * this.pxPerMm, height * this.pxPerMm];
  }

  draw() {
    const { canvas } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (!this.shown || !canvas.width) return;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingQuality = "high";
    if (this.shown.image) context.drawImage(this.shown.image, ...this.box([0, 0], this.shown.slice.size));
    if (!this.viewer.showsMarks) return;
    this.drawCrossing(context);
    if (this.shown.slice.plane === "sagittal") this.drawLevels(context);
    if (this.point) this.drawRegion(context);
  }

  drawCrossing(context) {
    const other = this.viewer.panes[1 - this.view].shown;
    const ends = other && crossing(this.shown.slice, other.slice);
    if (!ends) return;
    Object.assign(context, { strokeStyle: "rgb(110 190 255 / 55%)", lineWidth: 1 });
    context.setLineDash([2, 5]);
    context.beginPath();
    for (const end of ends) context.lineTo(...this.onScreen(end));
    context.stroke();
  }

  // Name each level of the finding's condition, behind its point, so that the numbering can be checked.
  drawLevels(context) {
    Object.assign(context, { font: "bold 12px system-ui", textBaseline: "middle", strokeStyle: "black", lineWidth: 3 });
    context.setLineDash([]);
    for (const other of this.viewer.study.findings) {
      if (other.condition !== this.viewer.finding.condition || !other.point) continue;
      const [right, down] = inSlice(this.shown.slice, other.point);
      context.fillStyle = other === this.viewer.finding ? AMBER : "white";
      context.strokeText(other.level, ...this.onScreen([right + 24, down]));
      context.fillText(other.level, ...this.onScreen([right + 24, down]));
    }
  }

  drawRegion(context) {
    const { slice } = this.shown;
    const { region } = this.viewer.finding;
    const place = inSlice(slice, this.point);
    const box = this.box(place, slice.size.map((side) => region.mm ?? region.share * side));
    const isHere = this.dragged || (slice === this.stack[this.home] && Math.abs(place[2]) <= ON_SLICE_MM);
    const heat = this.viewer.heat[this.view];
    if (heat && isHere && !this.dragged) context.drawImage(heat, ...box);
    Object.assign(context, { strokeStyle: AMBER, lineWidth: isHere ? 2 : 1 });
    context.setLineDash(isHere ? [] : [5, 5]);
    if (this.view === 0 || heat) context.strokeRect(...box);
    if (this.view === 1 || this.canMove) {
      context.beginPath();
      context.arc(...this.onScreen(place), 12, 0, 2 * Math.PI);
      context.stroke();
    }
  }
}
