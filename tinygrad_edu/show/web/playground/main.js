// Connects the controls to the session, and starts it.

import { onClicks, onKeys, part } from "../common.js";
import { downloadWeights } from "./download.js";
import { formatCount, formatNumber, setText } from "./drawing.js";
import { Player, SPEEDS } from "./player.js";
import { Session } from "./session.js";
import { unpackSetup } from "./unpack.js";
import { Views } from "./views.js";

const MENUS = ["model", "data", "optimizer"];

export function start(root, { setups, blobs }) {
  const session = new Session();
  const views = new Views(root, session);
  const player = new Player(session, () => views.draw(player));
  Object.assign(root, { session, views }); // for tests, and for the browser's console

  async function loadChoice() {
    const isChosen = ({ choice }) => MENUS.every((menu) => choice[menu] === part(root, menu).value);
    const wasPerSample = session.setup && session.setup.batchSize === 1;
    player.ready = false;
    root.ariaBusy = "true";
    try {
      await session.load(await unpackSetup(setups.find(isChosen), blobs));
    } catch (error) {
      part(root, "failed").hidden = false;
      setText(part(root, "failure"), String(error));
      return;
    }
    views.load();
    connectRate(root, session);
    if ((session.setup.batchSize === 1) !== wasPerSample) connectSpeed(root, session, player);
    player.ready = true;
    root.ariaBusy = "false";
  }

  let loading = Promise.resolve(); // one setup at a time
  const load = () => {
    loading = loading.then(loadChoice);
  };
  for (const menu of MENUS)
    fillMenu(
      part(root, menu),
      setups.map(({ choice }) => choice[menu]),
      load,
    );
  connectButtons(root, session, player);
  load();
  requestAnimationFrame(function frame(now) {
    requestAnimationFrame(frame);
    if (root.isConnected) player.frame(now); // a notebook may have removed this output
  });
}

function fillMenu(select, names, onChange) {
  for (const name of new Set(names)) select.add(new Option(name, name));
  select.parentNode.hidden = select.length === 1 && select.value === "";
  select.addEventListener("change", onChange);
}

function connectButtons(root, session, player) {
  const whenReady = (action) => () => player.ready && action();
  const play = () => player.toggle();
  const step = () => player.step();
  const reset = whenReady(() => session.reset());
  const newWeights = whenReady(() => session.nextStart());
  onClicks(root, {
    play,
    "one-step": step,
    reset,
    "new-weights": newWeights,
    download: whenReady(() => downloadWeights(session)),
    recover: () => {
      reset();
      part(root, "play").focus();
    },
  });
  onKeys(root, { " ": play, ArrowRight: step, PageDown: step, r: reset, n: newWeights });
}

/** Training sample by sample starts slowly, so that each step can be followed. */
function connectSpeed(root, session, player) {
  connectSlider(part(root, "speed"), SPEEDS, session.setup.batchSize === 1 ? 3 : 300, (speed) => {
    player.speed = speed;
    return speed === Infinity ? "fastest" : `${formatCount(speed, true)} steps/s`;
  });
}

/** The slider offers 1, 2 and 5 times the powers of ten, and the setup's own rate. */
function connectRate(root, session) {
  const rates = new Set([session.setup.rate, session.rate]);
  for (let power = -5; power <= 1; power++) {
    for (const digit of [1, 2, 5]) rates.add(Number(`${digit}e${power}`));
  }
  const label = part(root, "rate");
  label.hidden = !session.setup.step.cells.rates.byteLength;
  connectSlider(
    label,
    [...rates].sort((a, b) => a - b),
    session.rate,
    (rate) => {
      session.rate = rate;
      return formatNumber(rate);
    },
  );
}

/** `use(choice)` applies one of the choices, and returns it as text. */
function connectSlider(label, choices, first, use) {
  const slider = label.querySelector("input");
  slider.max = choices.length - 1;
  slider.value = choices.indexOf(first);
  slider.oninput = () => {
    slider.ariaValueText = use(choices[slider.value]);
    setText(label.querySelector("b"), slider.ariaValueText);
  };
  slider.oninput();
}
