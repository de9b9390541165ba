// The page of `cupdisc review`: the photo list, from which the editor opens on the filtered photos.

import {attachActions} from "./actions.js";
import {Catalog} from "./catalog.js";
import {attachGestures} from "./gestures.js";
import {renderPanel} from "./panel.js";
import {
  PhotoList, formatNumber, formatPhotoCount, getElement, getHashParameter, isDoubtful, setDisabled,
} from "./review.js";
import {ReviewQueue} from "./review_queue.js";

const POLL_INTERVAL_MS = 2000;

const catalog = new Catalog();
const startAllButton = getElement("start-all"), startDoubtfulButton = getElement("start-doubtful");
const queue = new ReviewQueue(catalog, {onChange: renderEditor, onClose: showList});
const updateButtons = attachActions(queue);
const list = new PhotoList({
  // The query string makes the browser load an overlay again after a decision or a rerun.
  getOverlayUrl: photo => `photos/${photo.id}/overlay?${
    encodeURIComponent([catalog.generation, photo.status, photo.reviewedAt, photo.vcdr, photo.eye])}`,
  onOpen: index => openEditor(list.filteredPhotos, index),
  onFilter: renderStartButtons,
});

function renderStartButtons() {
  const count = list.filteredPhotos.length, doubtfulCount = list.filteredPhotos.filter(isDoubtful).length;
  startDoubtfulButton.hidden = doubtfulCount === 0 || doubtfulCount === count;
  startDoubtfulButton.textContent = `Review ${formatNumber(doubtfulCount)} doubtful`;
  startAllButton.textContent = `Review ${startDoubtfulButton.hidden ? "" : "all "}${formatPhotoCount(count)}`;
  startAllButton.className = startDoubtfulButton.hidden ? "primary" : "";
  setDisabled(startAllButton, !count);
}

function renderEditor() {
  if (!queue.isOpen) return;
  renderPanel(queue, catalog);
  updateButtons();
}

function setEditorVisible(isVisible) {
  getElement("list").hidden = isVisible;
  getElement("editor").hidden = !isVisible;
}

function openEditor(photos, index) {
  if (!photos[index]) return;
  setEditorVisible(true);
  getElement("stage").focus();
  queue.open(photos, index);
}

/** Show the list, with the focus on the card of `photo` if it is on the current page. */
function showList(photo) {
  setEditorVisible(false);
  list.setPhotos(catalog.photos);
  if (!list.focusPhoto(photo)) (startDoubtfulButton.hidden ? startAllButton : startDoubtfulButton).focus();
}

function showAlert(text) {
  if (getElement("alert").textContent !== text) getElement("alert").textContent = text;
}

async function synchronize() {
  try {
    if (catalog.generation === null) {
      await catalog.load();
      showList(null);
      const photos = list.filteredPhotos, photoId = getHashParameter("photo");
      openEditor(photos, photos.findIndex(photo => String(photo.id) === photoId));
    } else if (await catalog.synchronize()) {
      if (queue.isOpen) queue.retryLoading();
      else list.setPhotos(catalog.photos);
      renderEditor();
    }
    showAlert(catalog.reportError
      ? `Your decisions are saved, but measurements.csv and review.html do not show them yet: ${catalog.reportError}`
      : "");
  } catch (error) {
    showAlert(`Nothing can be saved now: ${error.message}. Earlier decisions are safe.`);
  }
  setTimeout(synchronize, POLL_INTERVAL_MS);
}

document.querySelector("#list header").append(getElement("start"));
getElement("table-link").href = "measurements.csv";
startAllButton.onclick = () => openEditor(list.filteredPhotos, 0);
startDoubtfulButton.onclick = () => openEditor(list.filteredPhotos.filter(isDoubtful), 0);
attachGestures(queue.editor, point => queue.findDisc(point));
addEventListener("beforeunload", event => { if (queue.hasUnsavedChanges || queue.isBusy) event.preventDefault(); });
synchronize();
