// The photo list of both review.html and `cupdisc review`: filters, histogram, cards and export.
// Text from the rows enters the page only as text nodes, so no name or note is ever parsed as HTML.

const PAGE_SIZE = 60;
const BIN_COUNT = 20;
const MAX_OPTION_COUNT = 40;
const STATUS_PRIORITY = ["review", "ungradable", "no_disc", "unreadable", "ok", "corrected", "accepted", "excluded"];
const DOUBTFUL_STATUSES = ["review", "ungradable", "no_disc"];
const DOUBTFUL_OPTION = "doubtful";
const EXPORT_COLUMNS = {
  file: "file", status: "status", reason: "reason", vcdr: "vcdr", vcdr_low: "low", vcdr_high: "high", eye: "eye",
  model_vcdr: "modelVcdr", review_note: "note", reviewed_at: "reviewedAt",
};

export const getElement = id => document.getElementById(id);
export const formatNumber = count => count.toLocaleString("en");
export const formatPhotoCount = count => `${formatNumber(count)} photo${count === 1 ? "" : "s"}`;
export const formatPosition = (index, count) => `${formatNumber(index + 1)} of ${formatNumber(count)}`;
export const isDoubtful = photo => DOUBTFUL_STATUSES.includes(photo.status);
// Unlike `disabled`, this keeps the keyboard focus on the button. Its handler must check the condition itself.
export const setDisabled = (button, isDisabled) => { button.ariaDisabled = String(isDisabled); };
// Text pasted from a spreadsheet or an email has no-break spaces, tabs, zero-width characters and Windows separators.
const normalizeText = text => text.normalize("NFKC").toLowerCase().replace(/\p{Cf}/gu, "").replace(/\s+/g, " ")
  .replaceAll("\\", "/").trim();
const getEye = photo => photo.eye ?? "unknown";

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function createStatusBadge(status) {
  return createElement("span", {className: `status ${status}`}, status.replace("_", " "));
}

/** Return the photo for the values of PAGE_COLUMNS. The review server appends an `id`. */
export function parseRow([file, status, reason, vcdr, low, high, eye, overlay, mask, modelVcdr, note, reviewedAt, id]) {
  const reasons = !reason ? [] : status === "review" ? reason.split("; ") : [reason];
  const rank = STATUS_PRIORITY.indexOf(status);
  return {file, status, reason, vcdr, low, high, eye, overlay, mask, modelVcdr, note, reviewedAt, id, reasons, rank};
}

// Sorting is stable, and the rows come in order of name.
const COMPARATORS = {
  "": (a, b) => a.rank - b.rank || b.reasons.length - a.reasons.length || (b.high - b.low) - (a.high - a.low),
  highest: (a, b) => (b.vcdr ?? -1) - (a.vcdr ?? -1),
  lowest: (a, b) => (a.vcdr ?? 2) - (b.vcdr ?? 2),
  name: () => 0,
};

/** Fill `select` with the most frequent of `values`. The selected value stays, even if no photo has it any more. */
function setOptions(select, values, leadingCounts = []) {
  const groups = [...Map.groupBy(values, value => value)].map(([value, group]) => [value, group.length]);
  const counts = new Map([...leadingCounts, ...groups.sort(([, a], [, b]) => b - a).slice(0, MAX_OPTION_COUNT)]);
  const selected = select.value;
  if (selected && !counts.has(selected)) counts.set(selected, values.filter(value => value === selected).length);
  const options = [...counts].map(([value, count]) => new Option(`${value} (${formatNumber(count)})`, value));
  select.replaceChildren(new Option("any", ""), ...options);
  select.value = selected;
}

function formatSummary(measured) {
  if (!measured.length) return "No photo here has one.";
  const ratios = Float64Array.from(measured, photo => photo.vcdr).sort();
  const formatQuantile = fraction => {
    const position = fraction * (ratios.length - 1), lower = ratios[Math.floor(position)];
    return (lower + (ratios[Math.ceil(position)] - lower) * (position % 1)).toFixed(2);
  };
  return `${formatNumber(ratios.length)} measured; median ${formatQuantile(0.5)},`
    + ` quartiles ${formatQuantile(0.25)} and ${formatQuantile(0.75)}.`
    + " Amber: for review. Choose a bar to see its photos.";
}

/** Return a CSV cell, escaped against spreadsheet formulas as in measurements.csv. */
function formatCell(column, value) {
  if (typeof value !== "string") return value ?? "";
  const prefix = !/^[=+\-@\t\r\n ]/.test(value) ? "" : column === "file" ? "./" : "'";
  return `"${prefix}${value.replaceAll('"', '""')}"`;
}

function exportPhotos(photos) {
  const columns = Object.entries(EXPORT_COLUMNS);
  const lines = photos.map(photo => columns.map(([column, key]) => formatCell(column, photo[key])).join());
  const text = `\ufeff${[Object.keys(EXPORT_COLUMNS).join(), ...lines].join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], {type: "text/csv"}));
  createElement("a", {href, download: "filtered_photos.csv"}).click();
}

export function getHashParameter(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name);
}

/** Store `entries` in the URL hash, so that a reload restores them. An empty value removes its name. */
export function setHashParameters(entries) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of entries) value ? parameters.set(name, value) : parameters.delete(name);
  history.replaceState(null, "", `#${parameters}`);
}

export class PhotoList {
  photos = [];
  filteredPhotos = [];
  #options;
  #form = getElement("filters");
  #sortedByOrder = {};
  #page = 1;

  /** `options` has getOverlayUrl(photo), onOpen(index), and optionally getMaskUrl(photo) and onFilter(). */
  constructor(options) {
    this.#options = options;
    const bars = Array.from({length: BIN_COUNT}, () => createElement("button"));
    getElement("histogram").replaceChildren(...bars);
    this.#form.oninput = () => this.#applyFilters();
    this.#form.onsubmit = event => event.preventDefault();
    getElement("clear").onclick = () => { this.#form.reset(); this.#applyFilters(); };
    getElement("export").onclick = () => exportPhotos(this.filteredPhotos);
    getElement("previous").onclick = () => this.#goToPage(this.#page - 1);
    getElement("next").onclick = () => this.#goToPage(this.#page + 1);
    getElement("page").onchange = event => this.#goToPage(event.target.valueAsNumber);
    addEventListener("hashchange", () => this.#applyUrlHash());
  }

  /** Show `photos`, which are in order of name, under the filters in the URL hash. */
  setPhotos(photos) {
    const {status, reason, eye} = this.#form.elements;
    this.photos = photos;
    this.#sortedByOrder = {};
    setOptions(status, photos.map(photo => photo.status), [[DOUBTFUL_OPTION, photos.filter(isDoubtful).length]]);
    setOptions(reason, photos.flatMap(photo => photo.reasons));
    setOptions(eye, photos.map(getEye));
    this.#applyUrlHash();
  }

  createCard(photo, onclick) {
    const alt = `Overlay of ${photo.file}`;
    const image = photo.overlay
      ? createElement("img", {loading: "lazy", src: this.#options.getOverlayUrl(photo), alt})
      : "no overlay";
    const interval = photo.low !== null && `90%: ${photo.low.toFixed(2)}–${photo.high.toFixed(2)}`;
    const modelVcdr = photo.status === "corrected" && photo.modelVcdr !== null
      && `model: ${photo.modelVcdr.toFixed(2)}`;
    const maskUrl = this.#options.getMaskUrl?.(photo);
    return createElement("article", {},
      createElement(onclick ? "button" : "div", {className: "overlay", onclick}, image),
      createElement("p", {className: "name"}, photo.file),
      createElement("p", {className: "values"},
        createStatusBadge(photo.status),
        photo.vcdr !== null && createElement("b", {}, `vCDR ${photo.vcdr.toFixed(2)}`),
        (interval || modelVcdr) && createElement("span", {className: "detail"}, interval || modelVcdr),
        maskUrl && createElement("a", {href: maskUrl, target: "_blank"}, "mask")),
      photo.reason && createElement("p", {className: "detail"}, photo.reason),
      photo.note && createElement("p", {className: "detail note"}, `Note: ${photo.note}`));
  }

  /** Show the page that holds `filteredPhotos[index]`. */
  revealCard(index) {
    const page = Math.floor(index / PAGE_SIZE) + 1;
    if (page !== this.#page) this.#showPage(page);
  }

  /** Focus the card of `photo`, and return whether it is on the current page. */
  focusPhoto(photo) {
    const card = getElement("cards").children[this.filteredPhotos.indexOf(photo) - (this.#page - 1) * PAGE_SIZE];
    card?.querySelector("button").focus();
    return Boolean(card);
  }

  #applyUrlHash() {
    for (const control of this.#form.elements) {
      if (control.name) control.value = getHashParameter(control.name) ?? "";
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    this.#applyFilters(Number(getHashParameter("page")));
  }

  #applyFilters(requestedPage = 1) {
    const {search, status, reason, eye, from, to, order = ""} = Object.fromEntries(new FormData(this.#form));
    const text = normalizeText(search).replace(/^\.\//, "");
    const hasStatus = status === DOUBTFUL_OPTION ? isDoubtful : photo => !status || photo.status === status;
    const hasEye = photo => !eye || getEye(photo) === eye;
    const isInRange = photo => !(from || to)
      || photo.vcdr !== null && photo.vcdr >= Number(from || 0) && photo.vcdr <= Number(to || 1);
    this.#sortedByOrder[order] ??= this.photos.toSorted(COMPARATORS[order]);
    const matching = this.#sortedByOrder[order].filter(photo => hasStatus(photo)
      && (!reason || photo.reasons.includes(reason))
      && (!text || (photo.searchKey ??= normalizeText(photo.file)).includes(text)));
    const inRange = matching.filter(isInRange);
    this.filteredPhotos = inRange.filter(hasEye);

    const isMeasured = photo => photo.vcdr !== null;
    const omittedCount = inRange.filter(photo => !photo.eye && !hasEye(photo)).length;
    getElement("omitted").textContent =
      omittedCount ? `Left out: ${formatPhotoCount(omittedCount)} of unknown eye.` : "";
    getElement("summary").textContent = formatSummary(this.filteredPhotos.filter(isMeasured));
    this.#drawHistogram(matching.filter(photo => isMeasured(photo) && hasEye(photo)), isInRange);
    this.#showPage(requestedPage);
    this.#options.onFilter?.();
  }

  /** Update the bars in place, so that the chosen one keeps the keyboard focus. */
  #drawHistogram(measured, isInRange) {
    const bins = Map.groupBy(measured, photo => Math.min(Math.floor(photo.vcdr * BIN_COUNT + 1e-9), BIN_COUNT - 1));
    const maxBinSize = Math.max(1, ...[...bins.values()].map(bin => bin.length));
    const createSegment = (count, className) =>
      count && createElement("i", {className, style: `height: max(2px, ${100 * count / maxBinSize}%)`});
    const controls = this.#form.elements;
    for (const [index, bar] of [...getElement("histogram").children].entries()) {
      const bin = bins.get(index) ?? [];
      const reviewCount = bin.filter(photo => photo.status === "review").length;
      // The table has four decimals, and a bin's upper end belongs to the next bin.
      const from = index / BIN_COUNT, to = index === BIN_COUNT - 1 ? 1 : +((index + 1) / BIN_COUNT - 0.0001).toFixed(4);
      const title = `vCDR ${from} to ${to}: ${formatPhotoCount(bin.length)}, ${formatNumber(reviewCount)} for review`;
      const onclick = () => {
        const isChosen = controls.from.valueAsNumber === from && controls.to.valueAsNumber === to;
        [controls.from.value, controls.to.value] = isChosen ? ["", ""] : [from, to];
        this.#applyFilters();
      };
      Object.assign(bar, {title, ariaLabel: title, onclick, className: bin.some(isInRange) ? "" : "outside"});
      bar.replaceChildren(...[
        bin.length && createElement("span", {}, formatNumber(bin.length)),
        createSegment(reviewCount, "review-count"),
        createSegment(bin.length - reviewCount, ""),
      ].filter(Boolean));
    }
  }

  #showPage(requestedPage) {
    const photos = this.filteredPhotos, pageCount = Math.max(1, Math.ceil(photos.length / PAGE_SIZE));
    const page = this.#page = Math.min(Math.max(Math.trunc(requestedPage) || 1, 1), pageCount);
    const firstIndex = (page - 1) * PAGE_SIZE, pagePhotos = photos.slice(firstIndex, firstIndex + PAGE_SIZE);
    const cards = pagePhotos.map((photo, index) =>
      this.createCard(photo, () => this.#options.onOpen(firstIndex + index)));
    getElement("cards").replaceChildren(...cards);
    const range = `${formatNumber(firstIndex + 1)}–${formatNumber(firstIndex + pagePhotos.length)} of `;
    getElement("count").textContent = (pagePhotos.length ? range : "") + formatPhotoCount(photos.length)
      + (photos.length < this.photos.length ? ` (${formatNumber(this.photos.length)} in all)` : "");
    Object.assign(getElement("page"), {value: page, max: pageCount});
    getElement("pages").textContent = formatNumber(pageCount);
    setDisabled(getElement("previous"), page === 1);
    setDisabled(getElement("next"), page === pageCount);
    setHashParameters([...new FormData(this.#form), ["page", page]]);
  }

  #goToPage(requestedPage) {
    this.#showPage(requestedPage);
    scrollTo(0, Math.min(scrollY, getElement("cards").offsetTop - getElement("count").closest("nav").offsetHeight));
  }
}
