// Every action of the editor, with its keys. The buttons, the keyboard and the help all use this one table.

import {showDialog} from "./dialogs.js";
import {createElement, getElement, setDisabled} from "./review.js";

const DIRECTIONS = {"←": [-1, 0], "→": [1, 0], "↑": [0, -1], "↓": [0, 1]};
const KEY_NAMES = {ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc"};
const MOVE_STEP_PX = 2, PAN_STEP_PX = 60, SCALE_STEP = 1.02, ZOOM_STEP = 1.4;

const getArrowKeys = modifier => Object.keys(DIRECTIONS).map(arrow => `${modifier}+${arrow}`);
const getStep = (key, length) => DIRECTIONS[key.at(-1)].map(value => value * length);

/** Return the actions by group and name: [keys, description, run(key), isEnabled(), isPressed()]. */
function defineActions(queue) {
  const {editor} = queue, {view} = editor;
  const hasState = () => queue.state, hasImage = () => view.image, hasDisc = () => view.image && editor.outlines.disc;
  const hasSelection = () => view.image && editor.selectedOutline;
  const defineEye = (key, eye, description) => [[key], description, () => queue.setEye(eye),
    () => queue.state && view.image, eye && (() => queue.photo.eye === eye)];
  const defineSelection = (key, name) => [[key], `Select the ${name}`, () => editor.select(name),
    () => view.image && editor.outlines[name], () => editor.tool === "edit" && editor.selection.name === name];
  const defineTool = (key, tool, description, isEnabled) =>
    [[key], description, () => editor.toggleTool(tool), isEnabled, () => view.image && editor.tool === tool];
  return {
    "Decide": {
      submit: [["Enter"], "Accept, or save the correction", () => queue.submit(), () => queue.getMainAction()],
      exclude: [["X"], "Exclude, with a reason", () => queue.exclude(), hasState],
      rightEye: defineEye("R", "right", "It is a right eye"),
      leftEye: defineEye("L", "left", "It is a left eye"),
      automaticEye: defineEye("A", null, "Detect the eye automatically"),
      note: [["N"], "Write a note", () => getElement("note").focus(), hasState],
      undoDecision: [["U"], "Undo this photo's last decision", () => queue.undoDecision(), () => queue.state?.canUndo],
      previous: [["←"], "Previous photo", () => queue.goTo(queue.index - 1), () => queue.index > 0],
      next: [["→"], "Next photo", () => queue.goTo(queue.index + 1), () => queue.index < queue.photos.length - 1],
      close: [["Q"], "Back to the list", () => queue.close()],
      help: [["?"], "Show the keys", () => showDialog("help")],
    },
    "Edit": {
      selectDisc: defineSelection("D", "disc"),
      selectCup: defineSelection("C", "cup"),
      stepPoint: [["P", "Shift+P"], "Select the next or previous point",
        key => editor.stepSelectedPoint(key === "P" ? 1 : -1), hasSelection],
      move: [getArrowKeys("Shift"), "Move the selection", key => editor.moveSelection(getStep(key, MOVE_STEP_PX)),
        hasSelection],
      grow: [["G"], "Grow the selected outline", () => editor.scaleSelection(SCALE_STEP), hasSelection],
      shrink: [["S"], "Shrink the selected outline", () => editor.scaleSelection(1 / SCALE_STEP), hasSelection],
      insertPoint: [["I"], "Insert a point", () => editor.insertPoint(), hasSelection],
      removePoint: [["Delete", "Backspace"], "Remove the selected point", () => editor.removePoint(),
        () => editor.canRemovePoint],
      findDisc: defineTool("F", "find", "Find the disc where you click", hasImage),
      drawDisc: defineTool("Shift+D", "disc", "Draw a new disc", hasImage),
      drawCup: defineTool("Shift+C", "cup", "Draw a new cup", hasDisc),
      applyTool: [["Space"], "Find or draw at the centre of the view",
        () => editor.tool === "find" ? queue.findDisc(view.centre) : editor.drawDefaultCircle(),
        () => view.image && editor.tool !== "edit"],
      cancelTool: [["Esc"], "Stop finding or drawing", () => editor.select(editor.selection.name), hasImage],
      sideways: [["T"], "The photo is turned on its side", () => editor.toggleSideways(), hasDisc,
        () => editor.isSideways],
      undo: [["Ctrl+Z"], "Undo an edit", () => editor.stepHistory(-1), () => editor.canUndo],
      redo: [["Ctrl+Y", "Ctrl+Shift+Z"], "Redo an edit", () => editor.stepHistory(1), () => editor.canRedo],
      reset: [["M"], "Reset to the model's outlines", () => editor.reset(), () => view.image && editor.canReset],
    },
    "View": {
      zoomIn: [["+", "="], "Zoom in", () => view.zoom(ZOOM_STEP), hasImage],
      zoomOut: [["-"], "Zoom out", () => view.zoom(1 / ZOOM_STEP), hasImage],
      zoomToDisc: [["Z"], "Zoom to the disc", () => view.zoomToBounds(editor.discBounds), hasDisc],
      zoomToPhoto: [["W"], "Show the whole photo", () => view.zoomToBounds(null), hasImage],
      pan: [getArrowKeys("Alt"), "Pan", key => view.pan(getStep(key, -PAN_STEP_PX)), hasImage],
      brightness: [["B", "Shift+B"], "Brighter or darker", key => view.stepBrightness(key === "B" ? 1 : -1), hasImage],
      redFree: [["V"], "Red-free view", () => view.toggleRedFree(), hasImage, () => view.isRedFree],
      hide: [["H"], "Hide or show the outlines", () => editor.toggleVisibility(), hasImage, () => editor.isHidden],
    },
  };
}

function formatKey({key: typedKey, code, ctrlKey, metaKey, altKey, shiftKey}) {
  // On a Cyrillic or Greek layout, a letter stands for the Latin one on the same key.
  const key = /^(?!\p{Script=Latin})\p{Letter}$/u.test(typedKey) ? code.replace("Key", "") : typedKey;
  const isSymbol = /^[^a-z ]$/i.test(key); // Shift is part of how a keyboard layout types it
  const name = key === " " ? "Space" : KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  const modifiers = [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && !isSymbol && "Shift"];
  return [...modifiers.filter(Boolean), name].join("+");
}

function createHelpSection([group, actions]) {
  const rows = Object.values(actions).flatMap(([keys, description]) => {
    const labels = keys.length === 4 ? [keys[0].replace("←", "arrows")] : keys;
    return [createElement("dt", {}, ...labels.map(label => createElement("kbd", {}, label))),
      createElement("dd", {}, description)];
  });
  return createElement("section", {}, createElement("h3", {}, group), createElement("dl", {}, ...rows));
}

/** Connect the keyboard and the buttons with `data-action` to `queue`. Return a function that updates the buttons. */
export function attachActions(queue) {
  const groups = defineActions(queue), actions = Object.assign({}, ...Object.values(groups));
  const buttons = [...document.querySelectorAll("[data-action]")], stage = getElement("stage");
  const isEnabled = name => !queue.isBusy && Boolean(actions[name][3]?.() ?? !actions[name][3]);
  // A held key or a double click must not decide about a photo that the user has not seen.
  const isRepeatable = name => !(name in groups.Decide) || name === "previous" || name === "next";

  function updateButtons() {
    for (const button of buttons) {
      const name = button.dataset.action, isPressed = actions[name][4];
      setDisabled(button, !isEnabled(name));
      if (isPressed) button.ariaPressed = String(Boolean(isPressed()));
    }
  }

  function runAction(name, key, isRepeat) {
    if (!isEnabled(name) || isRepeat && !isRepeatable(name)) return;
    actions[name][2](key);
    if (queue.isOpen) updateButtons();
  }

  for (const button of buttons) {
    const [keys, description] = actions[button.dataset.action];
    button.title = `${description} (${keys[0]})`;
    button.onclick = event => {
      if (event.detail) stage.focus(); // after a click, Enter still means Accept and not this button
      runAction(button.dataset.action, keys[0], event.detail > 1);
    };
  }
  addEventListener("keydown", event => {
    if (!queue.isOpen || event.isComposing || event.target.closest("dialog")) return;
    const key = formatKey(event), {target} = event;
    if (target.id === "note") {
      if (key === "Enter" || key === "Esc") stage.focus();
      return;
    }
    if (target.matches("button") && ["Enter", "Space"].includes(key)) {
      if (event.repeat) event.preventDefault();
      return;
    }
    if (target.matches("input") && key in DIRECTIONS) return;
    const name = Object.keys(actions).find(name => actions[name][0].includes(key));
    if (!name) return;
    event.preventDefault();
    runAction(name, key, event.repeat);
  });
  getElement("brightness").onpointerup = () => stage.focus();
  getElement("keys").replaceChildren(...Object.entries(groups).map(createHelpSection));
  return updateButtons;
}
