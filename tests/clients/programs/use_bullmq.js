const assert = require('node:assert/strict');
const { FlowProducer, Queue, QueueEvents, Worker } = require('bullmq');

async function work(job) {
  if (job.name === 'flaky' && job.attemptsMade === 0) throw new Error('the first attempt fails');
  if (job.name === 'sum') return Object.values(await job.getChildrenValues()).reduce((a, b) => a + b);
  await job.updateProgress(50);
  return job.data.n * 2;
}

async function main() {
  const connection = { host: '127.0.0.1', port: Number(process.env.PORT) };
  const queue = new Queue('math', { connection });
  const events = new QueueEvents('math', { connection, lastEventId: '0' });
  const flows = new FlowProducer({ connection });
  const workers = ['math', 'math', 'parts'].map((name) => new Worker(name, work, { connection, concurrency: 4 }));
  const all = [...workers, events, flows, queue];
  for (const each of all) each.on('error', assert.ifError);
  await Promise.all(all.map((each) => each.waitUntilReady()));

  const numbers = [...Array(100).keys()];
  const jobs = await queue.addBulk(numbers.map((n) => ({ name: 'double', data: { n }, opts: { priority: n % 3 } })));
  for (const job of jobs) assert.equal(await job.waitUntilFinished(events), job.data.n * 2);

  const delayed = await queue.add('double', { n: 4 }, { delay: 200 });
  const flaky = await queue.add('flaky', { n: 5 }, { attempts: 2, backoff: 50 });
  const children = [1, 2, 3].map((n) => ({ name: 'double', queueName: 'parts', data: { n } }));
  const flow = await flows.add({ name: 'sum', queueName: 'math', children });
  assert.deepEqual(await Promise.all([delayed, flaky, flow.job].map((job) => job.waitUntilFinished(events))), [8, 10, 12]);

  assert.deepEqual(await queue.getJobCounts('completed', 'failed'), { completed: 103, failed: 0 });
  assert.equal(await queue.getWorkersCount(), 2);
  await queue.obliterate();
  assert.equal(await queue.getCompletedCount(), 0);
  await Promise.all(all.map((each) => each.close()));
  console.log('passed');
}

main();
