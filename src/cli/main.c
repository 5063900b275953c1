#include "base/text.h"
#include "cli/commands.h"

#include <stdio.h>

#define EXIT_USAGE 2

struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *arguments;
    const char *summary;
    const char *example;
};

static int show_help(int argc, char **argv);

static const struct subcommand subcommands[] = {
    {"serve", cli_serve, "FILE", "Run in the foreground; SIGHUP reloads FILE, SIGTERM drains and exits",
     "ringway serve fleet.yaml"},
    {"check", cli_check,
     "FILE [--pool NAME] [--without-secrets] [--json]\n\n"
     "  --pool NAME        report on one pool only\n"
     "  --without-secrets  leave passwords in files and variables unread\n"
     "  --json             print JSON",
     "Validate a fleet file and show each node's share", "ringway check conf/fleet.yaml"},
    {"plan", cli_plan,
     "OLD NEW [--pool NAME] [--keys FILE] [--json | --svg]\n\n"
     "  --pool NAME  compare one pool only\n"
     "  --keys FILE  use real keys, one a line (- for standard input); a repeat counts as a read\n"
     "  --json       print JSON, with every node and every flow\n"
     "  --svg        print a picture of both rings",
     "Show what a change of fleet file would move", "ringway plan fleet.yaml bigger.yaml --svg > plan.svg"},
    {"locate", cli_locate,
     "FILE [KEY...] [--pool NAME] [--owners N] [--explain] [--json]\n\n"
     "  KEY...       read one a line from standard input if none is given\n"
     "  --pool NAME  needed when the file has several pools\n"
     "  --owners N   also list the nodes that would take over, N in all\n"
     "  --explain    say which route, ring and side of a rollout decide\n"
     "  --json       print JSON",
     "Print the node that owns each key", "ringway locate conf/fleet.yaml user:1 user:2 --owners 2"},
    {"import", cli_import,
     "TWEMPROXY.yml [--unsigned-bytes] [--json]\n\n"
     "  --unsigned-bytes  twemproxy ran on ARM, POWER or s390x Linux\n"
     "  --json            print JSON",
     "Print the fleet file that places every key where twemproxy did",
     "ringway import nutcracker.yml > fleet.yaml"},
    {"status", cli_status, "FILE [--json]", "Show the pools and nodes of the daemon that serves FILE",
     "ringway status fleet.yaml"},
    {"top", cli_top,
     "FILE [--pool NAME] [--once] [--json]\n\n"
     "  --pool NAME  show one pool only\n"
     "  --once       print one reading and exit, as when the output is not a terminal\n"
     "  --json       print one reading as JSON",
     "Watch the daemon's hottest keys, largest values and node loads", "ringway top fleet.yaml"},
    {"reload", cli_reload, "FILE",
     "Have the daemon load FILE again; wait, and print what changed or the error",
     "ringway reload fleet.yaml"},
    {"explain", cli_explain, "FILE KEY [--pool NAME] [--json]",
     "Ask the daemon how it routes a key right now, and why", "ringway explain fleet.yaml user:1"},
    {"forget", cli_forget, "FILE NODE [--pool NAME]",
     "Give up the keys of a dead node that has left FILE, so that a move can end",
     "ringway forget fleet.yaml store-03"},
    {"help", show_help, "[COMMAND]", "Show how to use a command", "ringway help serve"},
};

static const struct subcommand *find_subcommand(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (strcmp(subcommands[i].name, name) == 0)
            return &subcommands[i];
    return NULL;
}

static void print_overview(FILE *out)
{
    (void)fputs("Ringway routes Redis commands to a fleet of nodes.\n\n"
                "Usage: ringway COMMAND [ARGUMENT...]\n"
                "       ringway --help | --version\n\nCommands:\n",
                out);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        (void)fprintf(out, "  %-8s %s\n", subcommands[i].name, subcommands[i].summary);
    (void)fputs("\nExamples:\n", out);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        (void)fprintf(out, "  %s\n", subcommands[i].example);
}

static void print_usage(FILE *out, const struct subcommand *subcommand)
{
    (void)fprintf(out, "Usage: ringway %s %s\n\n%s.\n\nExample:\n  %s\n", subcommand->name,
                  subcommand->arguments, subcommand->summary, subcommand->example);
}

static int refuse_unknown(const char *name)
{
    struct text escaped = {0};
    text_append_escaped(&escaped, span_of(name));
    (void)fprintf(stderr, "ringway: unknown command '%s'; 'ringway --help' lists them\n",
                  text_string(&escaped));
    text_free(&escaped);
    return EXIT_USAGE;
}

static int show_help(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    const struct subcommand *subcommand = find_subcommand(argv[1]);
    if (!subcommand)
        return refuse_unknown(argv[1]);
    print_usage(stdout, subcommand);
    return EXIT_SUCCESS;
}

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static int run(int argc, char **argv)
{
    if (argc < 1) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(argv[0]))
        return show_help(argc, argv);
    if (strcmp(argv[0], "--version") == 0) {
        puts("ringway " RINGWAY_VERSION);
        return EXIT_SUCCESS;
    }
    const struct subcommand *subcommand = find_subcommand(argv[0]);
    if (!subcommand)
        return refuse_unknown(argv[0]);
    if (argc > 1 && asks_for_help(argv[1])) {
        print_usage(stdout, subcommand);
        return EXIT_SUCCESS;
    }
    int status = subcommand->run(argc, argv);
    if (status != CLI_USAGE)
        return status;
    print_usage(stderr, subcommand);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = run(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        (void)fputs("ringway: cannot write to standard output\n", stderr);
        return EXIT_FAILURE;
    }
    return status;
}
