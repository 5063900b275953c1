const assert = require('node:assert/strict');
const { once } = require('node:events');
const Redis = require('ioredis');

async function main() {
  const redis = new Redis(process.env.REDIS_URL);
  redis.on('error', assert.ifError);
  const keys = Array.from({ length: 200 }, (_, i) => `key:${i}`);
  await redis.mset(Object.fromEntries(keys.map((key) => [key, key])));
  assert.deepEqual(await redis.mget(keys), keys);
  assert.deepEqual(await redis.pipeline(keys.map((key) => ['get', key])).exec(), keys.map((key) => [null, key]));
  assert.deepEqual((await redis.scanStream({ match: 'key:*' }).toArray()).flat().sort(), [...keys].sort());

  await redis.hset('hash', { a: '1' });
  assert.deepEqual(await redis.hgetall('hash'), { a: '1' });
  assert.deepEqual(await redis.multi().incr('{t}a').incr('{t}b').exec(), [[null, 1], [null, 1]]);
  redis.defineCommand('double', { numberOfKeys: 1, lua: "return redis.call('get', KEYS[1]):rep(2)" });
  for (const key of keys.slice(0, 10)) assert.equal(await redis.double(key), key + key);
  redis.defineCommand('bump', { numberOfKeys: 1, lua: "return redis.call('incr', KEYS[1])" });
  const bumps = keys.flatMap((key) => [['bump', `n:${key}`], ['get', `n:${key}`]]);
  assert.deepEqual(await redis.pipeline(bumps).exec(), keys.flatMap(() => [[null, 1], [null, '1']]));
  redis.defineCommand('size', { numberOfKeys: 1, lua: "return redis.call('strlen', KEYS[1])" });
  for (const key of keys.slice(0, 10)) {
    assert.deepEqual(await redis.multi().size(key).del(key).exec(), [[null, key.length], [null, 1]]);
  }

  const other = redis.duplicate();
  await redis.watch('{t}a');
  await other.incr('{t}a');
  assert.equal(await redis.multi().incr('{t}a').exec(), null);

  const popped = other.brpop('q1', 'q2', 'q3', 'q4', 0);
  await redis.lpush('q3', 'job');
  assert.deepEqual(await popped, ['q3', 'job']);

  await other.subscribe('news');
  await other.psubscribe('n*');
  const heard = Promise.all([once(other, 'message'), once(other, 'pmessage')]);
  assert.equal(await redis.publish('news', 'hi'), 2);
  assert.deepEqual(await heard, [['news', 'hi'], ['n*', 'news', 'hi']]);

  const ready = new Promise((resolve) => other.once('ready', resolve));
  assert.equal(await redis.client('KILL', 'TYPE', 'pubsub'), 1);
  await ready;
  await other.ping();
  assert.equal(await redis.publish('news', 'again'), 2);

  const third = redis.duplicate({ db: 3 });
  assert.equal(await third.get(keys[99]), null);
  await Promise.all([redis.quit(), other.quit(), third.quit()]);
  console.log('passed');
}

main();
