const assert = require('node:assert/strict');
const { createClient, WatchError } = require('redis');

async function use(options) {
  const redis = await createClient({ url: process.env.REDIS_URL, name: 'app', ...options }).connect();
  const other = await redis.duplicate().connect();
  await redis.flushAll();
  assert.equal(await redis.clientGetName(), 'app');
  const keys = Array.from({ length: 200 }, (_, i) => `key:${i}`);
  await Promise.all(keys.map((key) => redis.set(key, key, { EX: 100 })));
  assert.deepEqual(await redis.mGet(keys), keys);
  const scanned = [];
  for await (const page of redis.scanIterator({ MATCH: 'key:*' })) scanned.push(...page);
  assert.deepEqual(scanned.sort(), [...keys].sort());

  await redis.hSet('hash', { a: '1' });
  assert.deepEqual({ ...(await redis.hGetAll('hash')) }, { a: '1' });
  await redis.zAdd('scores', { score: 1.5, value: 'a' });
  assert.deepEqual(await redis.zRangeWithScores('scores', 0, -1), [{ value: 'a', score: 1.5 }]);
  assert.deepEqual(await redis.multi().incr('{t}a').incr('{t}b').exec(), [1, 1]);
  await redis.watch('{t}a');
  await other.incr('{t}a');
  await assert.rejects(redis.multi().incr('{t}a').exec(), WatchError);

  const popped = other.blPop(['q1', 'q2', 'q3', 'q4'], 0);
  await redis.lPush('q2', 'job');
  assert.deepEqual(await popped, { key: 'q2', element: 'job' });

  const heard = [];
  await other.subscribe('news', (message) => heard.push(message));
  await other.pSubscribe('n*', (message) => heard.push(message));
  await other.sSubscribe('shard', (message) => heard.push(message));
  assert.deepEqual([await redis.publish('news', 'hi'), await redis.sPublish('shard', 'ho')], [2, 1]);
  await Promise.all([other.unsubscribe(), other.pUnsubscribe(), other.sUnsubscribe()]);
  assert.deepEqual(heard.sort(), ['hi', 'hi', 'ho']);
  await Promise.all([redis.close(), other.close()]);
}

use({}).then(() => use({ RESP: 2 })).then(() => console.log('passed'));
