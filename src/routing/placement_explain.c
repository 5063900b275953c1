#include "routing/placement_parts.h"

static void append_quoted(struct text *out, const char *before, struct span bytes)
{
    text_printf(out, "%s\"", before);
    text_append_escaped(out, bytes);
    text_append(out, SPAN("\""));
}

static void explain_choice(const struct placement_table *table, struct span key, struct text *out)
{
    struct placement_choice choice = placement_table_choose(table, key);
    const struct placement_rule *rule = choice.rule;
    if (rule->route)
        append_quoted(out, "route ", rule->route->prefix);
    else
        text_printf(out, "no route");
    if (rule->subset && rule->subset != rule->route)
        append_quoted(out, " within route ", rule->subset->prefix);

    size_t members = ring_member_count(rule->ring);
    if (rule->subset && rule->subset->node) {
        text_printf(out, ", pinned");
        return;
    }
    text_printf(out, ", %s ring of %zu node%s", config_algorithm_names[table->layout->ring.algorithm],
                members, members == 1 ? "" : "s");
    for (size_t i = 0; rule->subset && i < rule->subset->labels.count; i++)
        append_quoted(out, i == 0 ? " labelled " : " and ", span_of(rule->subset->labels.items[i]));
    if (rule->route && rule->route->together)
        text_printf(out, ", kept together by the prefix");
    else if (choice.hashed_part.length < key.length)
        append_quoted(out, ", by the hash tag ", choice.hashed_part);
    else
        text_printf(out, ", by the whole key");
}

void placement_explain(const struct placement *placement, struct span key, struct text *out)
{
    const struct placement_table *table = placement->table;
    struct rollout_key examined = {0};
    if (placement->rollout) {
        examined = rollout_examine(placement->rollout, key);
        table = rollout_has_moved(placement->rollout, &examined) ? &placement->next : &placement->current;
    }
    explain_choice(table, key, out);
    if (!placement->next.layout)
        return;
    text_printf(out, "; rollout at %g%%: %s layout", placement->layout->rollout.basis_points / 100.0,
                table == &placement->next ? "next" : "current");
    if (examined.in_scope)
        text_printf(out, ", changes sides at %g%%", rollout_threshold(examined.group) / 100.0);
    else if (placement->rollout)
        text_printf(out, ", out of scope");
}
