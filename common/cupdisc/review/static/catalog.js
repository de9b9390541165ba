// All photos of the results, kept up to date with decisions in other tabs and with reruns of `cupdisc segment`.

import {requestJson, stateCache} from "./api.js";
import {isDoubtful, parseRow} from "./review.js";

export class Catalog {
  photos = [];
  doubtfulCount = 0;
  generation = null;
  reportError = null;
  #photosById = new Map();
  #sequence = 0;

  /** Read all rows. A photo keeps its object, which a queue may hold. */
  async load() {
    const {rows, generation, sequence} = await requestJson("rows");
    this.photos = rows.map(parseRow).map(photo => Object.assign(this.#photosById.get(photo.id) ?? photo, photo));
    this.#photosById = new Map(this.photos.map(photo => [photo.id, photo]));
    this.doubtfulCount = this.photos.filter(isDoubtful).length;
    this.generation = generation;
    this.#sequence = sequence;
    stateCache.retain([]);
  }

  /** Apply the server's changes, and return whether any photo has changed. */
  async synchronize() {
    const {rows, generation, sequence, reportError} = await requestJson(`changes?sequence=${this.#sequence}`);
    this.reportError = reportError;
    if (generation !== this.generation) {
      await this.load();
      return true;
    }
    this.#sequence = sequence;
    const latestRows = new Map(rows.map(row => [parseRow(row).id, row]));
    return [...latestRows.values()].map(row => this.updatePhoto(row)).includes(true);
  }

  /** Apply one `row` from the server, and return whether it differs from the photo's. */
  updatePhoto(row) {
    const update = parseRow(row), photo = this.#photosById.get(update.id);
    if (!photo) return false;
    stateCache.delete(photo.id);
    const isChanged = Object.keys(update).some(key => String(update[key]) !== String(photo[key]));
    this.doubtfulCount += isDoubtful(update) - isDoubtful(photo);
    Object.assign(photo, update);
    return isChanged;
  }
}
