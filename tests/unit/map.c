#include "base/map.h"

#include "base/core.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define KEY_COUNT 500

struct item {
    struct map_entry entry;
    uint32_t number;
    bool present;
};

static size_t count_by_walking(const struct map *map)
{
    size_t count = 0;
    for (struct map_entry *entry = NULL; (entry = map_next(map, entry)); count++)
        assert_true(CONTAINER_OF(entry, struct item, entry)->present);
    return count;
}

static void agrees_with_an_array_while_it_grows_and_shrinks(void **state)
{
    (void)state;
    static struct item items[KEY_COUNT];
    struct map map = {0};
    unsigned seed = 1;
    size_t count = 0;
    for (int step = 0; step < 40000; step++) {
        uint32_t number = (uint32_t)rand_r(&seed) % KEY_COUNT;
        struct item *item = &items[number];
        item->number = number;
        struct span sought = {(const char *)&number, number ? sizeof number : 0};
        assert_ptr_equal(map_find(&map, sought), item->present ? &item->entry : NULL);

        bool growing = step / 10000 % 2 == 0;
        if (growing && !item->present) {
            map_insert(&map, &item->entry, (struct span){(const char *)&item->number, sought.length});
            count++;
        } else if (!growing && item->present) {
            map_remove(&map, &item->entry);
            count--;
        }
        item->present = growing;
        assert_int_equal(map.count, count);
        if (step % 50 == 0)
            assert_int_equal(count_by_walking(&map), count);
    }
    assert_null(map.buckets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_an_array_while_it_grows_and_shrinks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
