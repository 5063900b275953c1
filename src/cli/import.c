#include "cli/commands.h"
#include "cli/offline.h"
#include "config/twemproxy.h"

#include <getopt.h>
#include <stdio.h>

static json_t *lines_of(const struct text *text)
{
    json_t *lines = json_array();
    for (const char *line = text_string(text); *line; line += strcspn(line, "\n") + 1)
        json_array_append_new(lines, json_stringn(line, strcspn(line, "\n")));
    return lines;
}

static void print_json(const struct conversion *result)
{
    output_json(json_pack("{s:s?, s:o, s:o}", "fleet", result->fleet.data, "notes", lines_of(&result->notes),
                          "skipped", lines_of(&result->skipped)));
}

static void print_remarks(const char *kind, const struct text *text)
{
    for (const char *line = text_string(text); *line; line += strcspn(line, "\n") + 1)
        (void)fprintf(stderr, "%s: %.*s\n", kind, (int)strcspn(line, "\n"), line);
}

int cli_import(int argc, char **argv)
{
    int as_json = false;
    int unsigned_bytes = false;
    const struct option options[] = {
        {"json", no_argument, &as_json, true},
        {"unsigned-bytes", no_argument, &unsigned_bytes, true},
        {0},
    };
    int found = 0;
    while (found == 0)
        found = getopt_long(argc, argv, "", options, NULL);
    if (found != -1 || optind != argc - 1)
        return CLI_USAGE;

    struct conversion result = {0};
    struct text error = {0};
    bool converted = twemproxy_convert(argv[optind], unsigned_bytes, &result, &error);
    if (!converted) {
        (void)fprintf(stderr, "%s\n", text_string(&error));
    } else if (as_json) {
        print_json(&result);
    } else {
        (void)fputs(text_string(&result.fleet), stdout);
        print_remarks("note", &result.notes);
        print_remarks("not imported", &result.skipped);
    }
    bool complete = converted && result.skipped.length == 0;
    conversion_free(&result);
    text_free(&error);
    return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
