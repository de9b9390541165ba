// The photo on the stage: zoom, pan, brightness, the red-free view and the inset of the whole photo.

import {add, interpolate, subtract} from "./curves.js";
import {getElement} from "./review.js";

const MAX_SCALE = 40;
const DISC_FRACTION = 0.52; // of the stage's shorter side
const INSET_SIZE_PX = 132;
const GREEN_LUMINANCE = 0.7152;
const DARK_LEVEL = 130, TARGET_LEVEL = 200; // of 255, for the brightest part of the view

export class PhotoView {
  image = null;
  scale = 1; // CSS pixels for each pixel of the photo
  isRedFree = false;
  #centre = [0, 0];
  #stage = getElement("stage");
  #canvas = getElement("photo");
  #inset = getElement("inset");
  #slider = getElement("brightness");
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.#slider.oninput = () => this.#applyFilter();
    new ResizeObserver(() => this.#draw()).observe(this.#stage);
  }

  get photoSize() { return [this.image.width, this.image.height]; }
  get stageSize() { return [this.#stage.clientWidth, this.#stage.clientHeight]; }
  get centre() { return this.#centre; }

  toStage(point) { return add(add([0, 0], this.stageSize, 0.5), subtract(point, this.#centre), this.scale); }
  toPhoto(point) { return add(this.#centre, add(point, this.stageSize, -0.5), 1 / this.scale); }

  /** Show the ImageBitmap `image`, or nothing, zoomed to `bounds` if they are given. */
  setImage(image, bounds) {
    this.image = image;
    this.#inset.hidden = !image;
    if (!image) return this.#draw();
    const insetScale = INSET_SIZE_PX / Math.max(...this.photoSize);
    [this.#inset.width, this.#inset.height] = this.photoSize.map(extent => Math.ceil(extent * insetScale));
    this.zoomToBounds(bounds);
    this.#setInitialBrightness();
  }

  /** Zoom to the disc with `bounds`, or to the whole photo without them. */
  zoomToBounds(bounds) {
    if (bounds) this.#setView(bounds.centre, DISC_FRACTION * Math.min(...this.stageSize) / bounds.size);
    else this.#setView(add([0, 0], this.photoSize, 0.5), this.#getFitScale());
  }

  /** Zoom by `factor` about the point `anchor` of the photo, then pan by `stageOffset`. */
  zoom(factor, anchor = this.#centre, stageOffset = [0, 0]) {
    const scale = Math.min(Math.max(this.scale * factor, this.#getFitScale() / 2), MAX_SCALE);
    this.#setView(add(interpolate(anchor, this.#centre, this.scale / scale), stageOffset, -1 / scale), scale);
  }

  pan(stageOffset) { this.zoom(1, this.#centre, stageOffset); }

  stepBrightness(stepCount) {
    this.#slider.valueAsNumber += 0.25 * stepCount;
    this.#applyFilter();
  }

  toggleRedFree() {
    this.isRedFree = !this.isRedFree;
    this.#applyFilter();
    this.#draw();
  }

  #getFitScale() { return Math.min(...this.stageSize.map((extent, axis) => extent / this.photoSize[axis])); }

  #setView(centre, scale) {
    this.#centre = centre.map((value, axis) => Math.min(Math.max(value, 0), this.photoSize[axis]));
    this.scale = Math.min(scale, MAX_SCALE);
    this.#draw();
  }

  /** Brighten a dark view. Any other starts unchanged, since too much gain hides the edge of the cup. */
  #setInitialBrightness() {
    const context = new OffscreenCanvas(48, 48).getContext("2d", {willReadFrequently: true});
    this.#drawImage(context, 48, 48);
    const levels = context.getImageData(0, 0, 48, 48).data.filter((_, index) => index % 4 !== 3).sort();
    const level = Math.max(levels.at(-6), 1);
    this.#slider.value = level < DARK_LEVEL ? Math.log2(TARGET_LEVEL / level) : 0;
    this.#applyFilter();
  }

  #applyFilter() {
    const gain = 2 ** this.#slider.valueAsNumber;
    this.#canvas.style.filter = this.isRedFree ? `grayscale(1) brightness(${gain / GREEN_LUMINANCE})`
      : gain === 1 ? "" : `brightness(${gain})`;
    this.#inset.style.filter = `brightness(${gain})`;
    Object.assign(getElement("gain"), {textContent: `×${gain.toFixed(1)}`, className: gain === 1 ? "" : "changed"});
  }

  /** Draw what the stage shows onto a canvas of `width` × `height` pixels. */
  #drawImage(context, width, height) {
    const [xFactor, yFactor] = [width / this.stageSize[0], height / this.stageSize[1]], [x, y] = this.toStage([0, 0]);
    context.fillRect(0, 0, width, height);
    context.drawImage(this.image, x * xFactor, y * yFactor,
      this.image.width * this.scale * xFactor, this.image.height * this.scale * yFactor);
  }

  #draw() {
    const [width, height] = this.stageSize.map(extent => Math.round(extent * devicePixelRatio));
    const context = Object.assign(this.#canvas, {width, height}).getContext("2d"); // also clears it
    if (this.image && width && height) {
      context.imageSmoothingQuality = "medium";
      this.#drawImage(context, width, height);
      if (this.isRedFree) { // keeps the green channel, which the CSS filter then shows in grey
        Object.assign(context, {globalCompositeOperation: "multiply", fillStyle: "#0f0"}).fillRect(0, 0, width, height);
      }
      this.#drawInset();
    }
    this.#onChange();
  }

  #drawInset() {
    const {width, height} = this.#inset, context = this.#inset.getContext("2d"), factor = width / this.image.width;
    context.drawImage(this.image, 0, 0, width, height);
    context.strokeStyle = "white";
    const visibleBox = [...this.toPhoto([0, 0]), ...this.stageSize.map(extent => extent / this.scale)];
    context.strokeRect(...visibleBox.map(value => value * factor));
  }
}
