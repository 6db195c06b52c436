// A BullMQ producer and worker for the queue "gpu" at BROKER_URL. PACKAGE is bullmq5 or bullmq6.
//
//   node bullmq_app.js PACKAGE worker NAME
//   node bullmq_app.js PACKAGE send JOB_OPTIONS_JSON...
//   node bullmq_app.js PACKAGE pause|resume
//   node bullmq_app.js PACKAGE setGlobalConcurrency|setGlobalRateLimit NUMBER...
//
// Each job pushes to the list "test:started", then runs until something is pushed to "test:release".
const [packageName, command, ...rest] = process.argv.slice(2);
const { Queue, Worker } = require(packageName);
const Redis = require("ioredis");

const { hostname, port } = new URL(process.env.BROKER_URL);
const connection = { host: hostname, port: Number(port) };

async function main() {
  if (command === "worker") {
    const client = new Redis(connection);
    const work = async () => {
      await client.rpush("test:started", 1);
      await client.blpop("test:release", 0);
    };
    new Worker("gpu", work, { connection, name: rest[0] });
    return;
  }
  const queue = new Queue("gpu", { connection });
  if (command === "send") {
    for (const options of rest) {
      await queue.add("work", {}, JSON.parse(options));
    }
  } else {
    await queue[command](...rest.map(Number));
  }
  await queue.close();
}

main();
