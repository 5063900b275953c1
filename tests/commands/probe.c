/* Shows scripts what src/resp makes of things, with no proxy in between.
 *
 *   command-probe table    one line for each command, in tab-separated columns
 *   command-probe frame    for each request on standard input: the frame that would be forwarded
 *   command-probe keys     for each request: its keys, or the error that it earns
 *   command-probe glob     for each request "PATTERN SUBJECT...": the subjects that match
 */
#include "resp/command.h"
#include "resp/frame.h"
#include "resp/glob.h"
#include "resp/value.h"

#include <stdio.h>

static void put_table(struct text *out)
{
    static const char *const kinds[] = {
        [KIND_KEYED] = "keyed",     [KIND_SPLIT] = "split", [KIND_BLOCKING] = "blocking",
        [KIND_SPECIAL] = "special", [KIND_ADMIN] = "admin", [KIND_REFUSED] = "refused",
    };
    static const struct {
        enum command_flag bit;
        const char *name;
    } flags[] = {
        {COMMAND_WRITES, "write"},          {COMMAND_READS, "readonly"},
        {COMMAND_CACHEABLE, "cacheable"},   {COMMAND_BEFORE_AUTH, "no_auth"},
        {COMMAND_NOT_IN_MULTI, "no_multi"}, {COMMAND_ONE_KEY, "one_key"},
    };
    for (size_t index = 0; index < command_count(); index++) {
        const struct command *command = command_at(index);
        text_printf(out, "%s\t%s\t%d\t%d %d %d\t", command->name, kinds[command->kind], command->arity,
                    command->first_key, command->last_key, command->key_step);
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            if (command->flags & flags[i].bit)
                text_printf(out, "%s ", flags[i].name);
        text_printf(out, "%s\t", command->key_finder ? "finder" : "");
        for (size_t i = 0; command_category_name(i); i++)
            if (command->categories & command_category_named(span_of(command_category_name(i))))
                text_printf(out, "@%s ", command_category_name(i));
        text_printf(out, "\t%s\n", command->note ? command->note : "");
    }
}

static void put_frame(struct text *out, const struct framed_request *request)
{
    text_append(out, request->frame);
}

static void put_keys(struct text *out, const struct framed_request *request)
{
    const struct command *command = command_find(request->argc, request->argv);
    if (!command) {
        command_put_unknown_error(out, request->argc, request->argv);
        return;
    }
    if (!command_arity_fits(command, request->argc)) {
        command_put_arity_error(out, command);
        return;
    }
    struct key_list keys = {0};
    const char *error = command_keys(command, request->argc, request->argv, &keys);
    if (error) {
        resp_put_error(out, "%s", error);
    } else {
        resp_put_header(out, '*', (int64_t)keys.count);
        for (size_t i = 0; i < keys.count; i++)
            resp_put_bulk(out, request->argv[keys.positions[i]]);
    }
    free(keys.positions);
}

static void put_matches(struct text *out, const struct framed_request *request)
{
    struct span *matches = allocate_zeroed(request->argc, sizeof *matches);
    size_t count = 0;
    for (size_t i = 1; i < request->argc; i++)
        if (glob_matches(request->argv[0], request->argv[i]))
            matches[count++] = request->argv[i];
    resp_put_command(out, count, matches);
    free(matches);
}

/* Unlike a server, it goes on after a bad request: with the next line. */
static void answer_each(struct text *out, void (*answer)(struct text *, const struct framed_request *))
{
    struct text input = {0};
    for (size_t got; (got = fread(text_reserve(&input, MIB), 1, MIB, stdin)) > 0;)
        text_commit(&input, got);

    const struct request_limits limits = {.arguments = MIB, .bulk = 512 * MIB, .size = GIB};
    struct framed_request request = {0};
    for (struct span rest = text_span(&input); rest.length; rest = span_after(rest, request.length)) {
        enum frame_status status = frame_request(&(struct request_framer){0}, rest, &limits, &request);
        REQUIRE(status != FRAME_PARTIAL);
        if (status == FRAME_COMPLETE)
            answer(out, &request);
        if (status == FRAME_INVALID) {
            resp_put_error(out, "%s", request.error);
            request.length = LESSER(strcspn(rest.data, "\n") + 1, rest.length);
        }
    }
    framed_request_free(&request);
    text_free(&input);
}

int main(int argc, char **argv)
{
    struct text out = {0};
    const char *mode = argc == 2 ? argv[1] : "";
    if (strcmp(mode, "table") == 0) {
        put_table(&out);
    } else if (strcmp(mode, "frame") == 0) {
        answer_each(&out, put_frame);
    } else if (strcmp(mode, "keys") == 0) {
        answer_each(&out, put_keys);
    } else if (strcmp(mode, "glob") == 0) {
        answer_each(&out, put_matches);
    } else {
        (void)fputs("usage: command-probe table|frame|keys|glob\n", stderr);
        return 2;
    }
    bool written = fwrite(text_string(&out), 1, out.length, stdout) == out.length;
    text_free(&out);
    return written ? 0 : 1;
}
