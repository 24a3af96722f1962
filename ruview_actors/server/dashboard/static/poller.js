// Repeats a question, one run at a time.

export class Poller {
  #run = 0;
  #timer;

  /** `settle(answer, error)` gets each outcome. `pauseMs()` is the time to the next run. */
  constructor({ ask, settle, pauseMs }) {
    Object.assign(this, { ask, settle, pauseMs });
  }

  /** Runs at once. The outcome of a run that is under way is dropped, since it is older. */
  async restart() {
    this.stop();
    const run = this.#run;
    const outcome = await this.ask().then(
      (answer) => [answer],
      (error) => [undefined, error],
    );
    if (run !== this.#run) return;
    this.#timer = setTimeout(() => this.restart(), this.pauseMs());
    this.settle(...outcome);
  }

  stop() {
    this.#run += 1;
    clearTimeout(this.#timer);
  }
}
