import os

import django
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache

BUILT_IN = "django.core.cache.backends.redis.RedisCache"
BACKEND = BUILT_IN if django.VERSION >= (4,) else "django_redis.cache.RedisCache"
settings.configure(SECRET_KEY="test",
                   CACHES={"default": {"BACKEND": BACKEND, "LOCATION": os.environ["REDIS_URL"]}})
django.setup()

values = {f"page:{i}": {"number": i} for i in range(100)}
cache.set_many(values, timeout=100)
assert cache.get_many([*values, "absent"]) == values
cache.delete_many(list(values)[:50])
assert cache.get_many(values) == dict(list(values.items())[50:])
assert cache.add("hits", 1) and not cache.add("hits", 5)
assert cache.incr("hits", 2) == 3 and cache.touch("hits", 100)
assert cache.get_or_set("lazy", lambda: "made") == "made"

session = SessionStore()
session["user"] = "ada"
session.create()
assert SessionStore(session.session_key)["user"] == "ada"

cache.clear()
assert cache.get_many(values) == {}
print("passed")
