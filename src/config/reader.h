/* Fills structs from a document, following the schema's tables. Private to src/config. Every function that
 * returns false has described the mistake in the document's `error`. */
#pragma once

#include "config/document.h"
#include "config/schema.h"

enum reader_source {
    SOURCE_FILE,
    SOURCE_FILE_WITHOUT_SECRETS,
    SOURCE_RECORD, /* from a node: it may name no secret and no relative path */
};

struct reader {
    struct document document;
    enum reader_source source;
    const char *directory;     /* absolute, with a final '/'; NULL for a record */
    struct arena *arena;       /* owns what is being read */
    struct config *config;     /* takes the warnings; NULL unless a fleet file is being read */
    struct name_map listeners; /* endpoints.c's */
    uint64_t ring_bytes;       /* an estimate for every ring so far */
};

#define READER_FAIL(reader, ...) DOCUMENT_FAIL(&(reader)->document, __VA_ARGS__)

/* reader.c */
PRINTF_LIKE(3) void reader_warn(struct reader *reader, const struct yaml_value *at, const char *format, ...);

/* Reads a mapping into the struct that `table` describes. A NULL `value` gives the defaults. */
bool reader_section(struct reader *reader, const char *name, const struct setting *table,
                    const struct yaml_value *value, void *target);

/* Reads one setting, list or not, into its field. A NULL `value` gives the default. */
bool reader_setting(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                    void *field);
bool reader_check_list(struct reader *reader, const struct setting *setting, const struct yaml_value *list);

/* scalar.c */
bool reader_scalar(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                   void *field);

/* layout.c: reads ring, nodes, routes and rollout. Leaves a reference in `layout` even when it fails. */
bool reader_layout(struct reader *reader, const struct yaml_value *mapping, struct config_layout **layout);

/* Where a layout's parts were written: a rollout takes those it does not give from its pool. */
struct layout_source {
    const struct yaml_value *ring, *nodes, *routes;
};

/* rings.c: settles the ring's settings, and checks that each ring of the layout can be built. */
bool reader_rings(struct reader *reader, const struct layout_source *source, struct config_layout *layout);

/* access.c: reads commands, password and users. */
bool reader_access(struct reader *reader, const struct yaml_value *mapping, struct config_pool *pool);

/* endpoints.c: listeners may not overlap, and nothing that the proxy connects to may be one of them. */
bool reader_add_listener(struct reader *reader, const struct yaml_value *at, const struct address *address);
bool reader_check_target(struct reader *reader, const struct yaml_value *at, const struct address *address);

/* Equal for two spellings of one socket. */
struct address_text endpoint_key(const struct address *address);
