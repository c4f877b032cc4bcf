import init, { Job, paint_blocking } from "./web.js";

const { picture, progress, controls, start, cancel, animation, plot, report } = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((element) => [element.id, element]),
);
const [canvas, wave, bars] = [picture, animation, plot].map((element) => element.getContext("2d"));
const recentFrames = [];
let frames = 0;
let longTasks = 0;
let lastFrame;

function drawWave(now) {
  wave.clearRect(0, 0, animation.width, animation.height);
  for (let dot = 0; dot < 14; dot++) {
    wave.fillStyle = `hsl(${170 + dot * 8} 70% 62%)`;
    wave.beginPath();
    wave.arc(20 + dot * 20, 55 + 34 * Math.sin(now / 260 - dot / 2), 6, 0, 2 * Math.PI);
    wave.fill();
  }
}

function drawPlot() {
  const top = (millis) => Math.max(0, plot.height - millis * 2.4);
  bars.clearRect(0, 0, plot.width, plot.height);
  recentFrames.forEach((millis, index) => {
    bars.fillStyle = millis < 25 ? "#5fd4c4" : "#ff6b7a";
    bars.fillRect(index * 3, top(millis), 2, plot.height);
  });
  bars.fillStyle = "#8d98ad";
  bars.fillText(`longest ${Math.max(...recentFrames).toFixed(0)} ms`, 10, 18);
}

function frame(now) {
  frames++;
  if (recentFrames.push(now - (lastFrame ?? now)) > plot.width / 3) recentFrames.shift();
  lastFrame = now;
  drawWave(now);
  drawPlot();
  requestAnimationFrame(frame);
}

function showRow(y, pixels) {
  canvas.putImageData(new ImageData(pixels, picture.width), 0, y);
  progress.value++;
}

async function paint(mode) {
  if (mode === "blocking") return paint_blocking(showRow);
  const newWorker = () => new Worker("worker.js", { type: "module" });
  let job = mode === "workers" ? Job.on_workers(newWorker, showRow) : new Job(mode, showRow);
  const free = () => {
    job?.free();
    job = null;
  };
  cancel.onclick = free;
  await job.done.finally(free);
}

const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

controls.onsubmit = async (event) => {
  event.preventDefault();
  const mode = new FormData(controls).get("mode");
  [start.disabled, cancel.disabled, report.value] = [true, mode === "blocking", "Running…"];
  canvas.clearRect(0, 0, picture.width, picture.height);
  progress.value = 0;
  await pause(100);

  frames = longTasks = 0;
  const began = performance.now();
  const outcome = await paint(mode).then(() => "Done", (error) => `Stopped (${error.message})`);
  const seconds = (performance.now() - began) / 1000;
  const rate = frames / seconds;
  // A long task is announced after it has ended.
  await pause(100);
  report.value = `${outcome} in ${seconds.toFixed(2)} s\n${rate.toFixed(1)} frames a second, ${longTasks} long tasks`;
  [start.disabled, cancel.disabled] = [false, true];
};

new PerformanceObserver((list) => (longTasks += list.getEntries().length)).observe({ type: "longtask" });
requestAnimationFrame(frame);
await init();
start.disabled = false;
