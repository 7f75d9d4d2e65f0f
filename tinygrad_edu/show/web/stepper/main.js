// The stepper: moves through the frames that Python wrote, by buttons, keys and clicks.
import { clamp, fillsWindow, onClicks, onKeys, part, setEnabled } from "../common.js";
import { remember, restoreQuiz, stepInAddress } from "./address.js";
import { fitText, showQuestion, showRows, showScore, showVerdict } from "./panel.js";
import { Picture } from "./picture.js";
import { Quiz } from "./quiz.js";
import { Zoom } from "./zoom.js";

const PLAY_INTERVAL = 1500; // milliseconds
const ZOOM_FACTOR = 1.25;
const NO_VERDICT = { text: "", kind: "" };

export function start(root, { frames, legend, colours }) {
  part(root, "legend").textContent = legend;
  const stepper = new Stepper(root, frames, colours);
  restoreQuiz(stepper.quiz);
  stepper.step = clamp(stepInAddress(), 0, stepper.last);
  stepper.arrange();
  stepper.show();
  connect(root, stepper);
}

class Stepper {
  constructor(root, frames, colours) {
    this.root = root;
    this.frames = frames;
    this.last = frames.length - 1; // the summary
    this.step = 0;
    this.timer = null;
    this.question = null;
    this.quiz = new Quiz(frames);
    this.picture = new Picture(root.querySelector("svg"), frames, colours);
    this.zoom = new Zoom(part(root, "view"));
  }

  /** Later steps would give the answer away, so the quiz stops at its next open question. */
  farthest() {
    return this.quiz.nextOpen(this.step)?.step ?? this.last;
  }

  goTo(step, keepPlaying = false) {
    const before = this.step;
    this.step = clamp(step, 0, this.farthest());
    if (!keepPlaying || this.step === this.farthest()) this.setPlaying(false);
    part(this.root, "slider").value = this.step;
    if (this.step !== before) this.show();
  }

  setPlaying(playing) {
    clearInterval(this.timer);
    this.timer = playing ? setInterval(() => this.goTo(this.step + 1, true), PLAY_INTERVAL) : null;
    part(this.root, "play").textContent = playing ? "Pause" : "Play";
  }

  togglePlay() {
    this.setPlaying(this.timer === null);
    if (this.timer !== null) this.goTo(this.step === this.last ? 0 : this.step + 1, true);
  }

  toggleQuiz() {
    this.quiz.on = !this.quiz.on;
    this.show();
  }

  check() {
    const texts = [...part(this.root, "boxes").children].map((box) => box.value);
    this.show(this.quiz.answer(this.question, texts));
  }

  show(verdict = NO_VERDICT) {
    const { root, step, quiz } = this;
    const frame = this.frames[step];
    const hadFocus = fillsWindow() || root.contains(document.activeElement);
    const wasInPanel = part(root, "panel").contains(document.activeElement);
    const open = quiz.nextOpen(step);
    const question = open?.step === step ? open : null;

    part(root, "title").textContent = frame.title;
    part(root, "phase").textContent = frame.phase;
    if (question && question !== this.question) showQuestion(root, question);
    this.question = question;
    const hints = question && quiz.recordOf(question).missed ? question.hints : [];
    showRows(root, question ? [...question.givens, ...hints] : frame.rows);
    showVerdict(root, verdict);
    showScore(root, quiz.score(), (missed) => this.goTo(missed));
    part(root, "ask").hidden = !question;
    part(root, "key").hidden = step !== this.last;
    part(root, "result").hidden = step !== this.last || !quiz.on;
    this.showControls();
    fitText(root);
    this.showPicture("smooth");
    if (hadFocus) this.moveFocus(wasInPanel);
    remember(step, quiz);
  }

  showPicture(scrolling) {
    const active = this.picture.show(this.step, this.question !== null);
    if (this.step === 0) active.sort((a, b) => a.getBBox().x - b.getBBox().x); // start at the left
    this.zoom.follow(active, scrolling);
  }

  showControls() {
    const { root, step } = this;
    part(root, "count").textContent = `${step + 1} / ${this.frames.length}`;
    Object.assign(part(root, "slider"), { max: this.last, value: step });
    part(root, "quiz").ariaPressed = String(this.quiz.on);
    for (const name of ["first", "back"]) setEnabled(part(root, name), step > 0);
    for (const name of ["next", "last"]) setEnabled(part(root, name), step < this.farthest());
  }

  /** Enter alone takes a student through the quiz: from the box to Next, and on to the next box. */
  moveFocus(wasInPanel) {
    if (!this.question) {
      if (wasInPanel) part(this.root, "next").focus({ preventScroll: true });
    } else if (!matchMedia("(pointer: coarse)").matches) {
      // On a phone, this would raise the keyboard over the picture.
      part(this.root, "answer").focus({ preventScroll: true });
      part(this.root, "answer").select();
    }
  }

  /** The panel goes below a wide picture that leaves room for it, and always on an upright screen. */
  arrange() {
    const stage = part(this.root, "stage");
    const { offsetWidth: width, offsetHeight: height } = stage;
    const { size } = this.zoom;
    const isWide = size.width > 2 * size.height;
    const leavesRoom = height > 420 && size.height * this.zoom.legible() < 0.65 * height;
    stage.classList.toggle("bp-below", width < 560 || width < height || (isWide && leavesRoom));
    fitText(this.root);
  }
}

function connect(root, stepper) {
  const { zoom, quiz } = stepper;
  const actions = {
    first: () => stepper.goTo(0),
    back: () => stepper.goTo(stepper.step - 1),
    next: () => stepper.goTo(stepper.step + 1),
    last: () => stepper.goTo(stepper.last),
    play: () => stepper.togglePlay(),
    quiz: () => stepper.toggleQuiz(),
    check: () => stepper.check(),
    reveal: () => stepper.show(quiz.reveal(stepper.question)),
    smaller: () => zoom.by(1 / ZOOM_FACTOR),
    larger: () => zoom.by(ZOOM_FACTOR),
    whole: () => zoom.toggleWhole(),
    restart() {
      quiz.restart();
      stepper.goTo(0);
    },
  };
  onClicks(root, actions);
  onKeys(root, {
    Home: actions.first,
    ArrowLeft: actions.back,
    PageUp: actions.back,
    ArrowRight: actions.next,
    PageDown: actions.next,
    " ": actions.next,
    End: actions.last,
    p: actions.play,
    q: actions.quiz,
    "-": actions.smaller,
    "+": actions.larger,
    "=": actions.larger, // the key of +, without Shift
    0: actions.whole,
  });

  const [boxes, slider] = [part(root, "boxes"), part(root, "slider")];
  boxes.addEventListener("keydown", (event) => {
    const started = [...boxes.children].some((box) => box.value);
    if (started && event.key.startsWith("Arrow")) event.stopPropagation(); // keep what is typed
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault(); // or the same key press would also click Next
    event.stopPropagation();
    actions.check();
  });
  slider.addEventListener("input", () => stepper.goTo(Number(slider.value)));
  zoom.view.addEventListener("click", (event) => {
    const step = stepper.picture.stepOf(event.target);
    if (step >= 0) stepper.goTo(step);
  });
  zoom.view.addEventListener("zoom", () => {
    part(root, "whole").ariaPressed = String(zoom.chosen === "whole");
  });
  if (fillsWindow()) addEventListener("hashchange", () => stepper.goTo(stepInAddress()));
  new ResizeObserver(() => {
    stepper.arrange();
    stepper.showPicture("instant");
  }).observe(root);
}
