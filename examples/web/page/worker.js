import init, { work } from "./web.js";

await init();
work(self);
