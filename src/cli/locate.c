#include "cli/commands.h"
#include "cli/offline.h"
#include "ring/ring.h"

#include <ctype.h>
#include <getopt.h>
#include <unistd.h>

struct locate {
    struct placement *placement;
    uint32_t *owners;
    size_t most;
    bool json;
    bool explain;
    bool to_terminal;
    size_t printed;
    struct text scratch;
};

static bool has_control_byte(struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++) {
        if (iscntrl((unsigned char)bytes.data[i]))
            return true;
    }
    return false;
}

/* A pipe gets the bytes as they are, unless they would break the line apart. */
static void append_field(struct locate *locate, struct span bytes)
{
    if (locate->to_terminal || has_control_byte(bytes))
        text_append_escaped(&locate->scratch, bytes);
    else
        text_append(&locate->scratch, bytes);
}

static void print_line(struct locate *locate, struct span key, size_t count)
{
    append_field(locate, key);
    for (size_t i = 0; i < count; i++) {
        text_append(&locate->scratch, SPAN("\t"));
        append_field(locate, span_of(placement_node(locate->placement, locate->owners[i])->name));
    }
    if (locate->explain) {
        text_append(&locate->scratch, SPAN("\t"));
        placement_explain(locate->placement, key, &locate->scratch);
    }
    puts(text_string(&locate->scratch));
}

static void print_object(struct locate *locate, struct span key, size_t count)
{
    json_t *object = json_object();
    if (json_object_set_new(object, "key", json_stringn(key.data, key.length)) != 0) {
        for (size_t i = 0; i < key.length; i++)
            text_printf(&locate->scratch, "%02x", (unsigned char)key.data[i]);
        json_object_set_new(object, "key_hex", json_string(text_string(&locate->scratch)));
        text_clear(&locate->scratch);
    }
    json_t *owners = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(owners,
                              json_string(placement_node(locate->placement, locate->owners[i])->name));
    json_object_set(object, "node", json_array_get(owners, 0));
    json_object_set_new(object, "owners", owners);
    if (locate->explain) {
        placement_explain(locate->placement, key, &locate->scratch);
        json_object_set_new(object, "why", json_string(text_string(&locate->scratch)));
    }
    printf("%s\n  ", locate->printed++ ? "," : "");
    json_dumpf(object, stdout, JSON_ENSURE_ASCII);
    json_decref(object);
}

static void locate_key(void *context, struct span key)
{
    struct locate *locate = context;
    size_t count = 1;
    if (locate->most == 1)
        locate->owners[0] = placement_owner(locate->placement, key);
    else
        count = placement_owners(locate->placement, key, locate->owners, locate->most);
    text_clear(&locate->scratch);
    (locate->json ? print_object : print_line)(locate, key, count);
}

static int locate_keys(struct locate *locate, const struct config_pool *pool, char **keys)
{
    locate->placement = placement_build(pool->layout);
    locate->owners = allocate_zeroed(locate->most, sizeof *locate->owners);
    if (locate->json)
        putchar('[');
    bool complete = keys[0] || offline_read_keys(stdin, "standard input", locate_key, locate);
    for (; *keys; keys++)
        locate_key(locate, span_of(*keys));
    if (locate->json)
        puts("\n]");
    text_free(&locate->scratch);
    free(locate->owners);
    placement_release(locate->placement);
    return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}

int cli_locate(int argc, char **argv)
{
    static const struct option options[] = {
        {"pool", required_argument, NULL, 'p'},
        {"owners", required_argument, NULL, 'o'},
        {"explain", no_argument, NULL, 'e'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    struct locate locate = {.to_terminal = isatty(STDOUT_FILENO)};
    const char *pool_name = NULL;
    int64_t owners = 1;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return CLI_USAGE;
        if (option == 'o' && (!span_to_integer(span_of(optarg), &owners) || owners < 1)) {
            output_fail("--owners takes a whole number from 1 up, not '%s'", optarg);
            return CLI_USAGE;
        }
        pool_name = option == 'p' ? optarg : pool_name;
        locate.explain |= option == 'e';
        locate.json |= option == 'j';
    }
    if (optind == argc)
        return CLI_USAGE;
    locate.most = (size_t)LESSER(owners, RING_MOST_MEMBERS);

    struct config *config = offline_load(argv[optind], config_load_without_secrets);
    if (!config)
        return EXIT_FAILURE;
    const struct config_pool *pool = offline_choose_pool(config, pool_name);
    int status = pool ? locate_keys(&locate, pool, &argv[optind + 1]) : EXIT_FAILURE;
    config_release(config);
    return status;
}
