#include "cli/plan_forecast.h"
#include "routing/placement_picture.h"

#define WIDTH 880
#define MARGIN 32
#define RING_RADIUS 170
#define RINGS_HEIGHT 450
#define LEGEND_COLUMNS 3
#define LEGEND_ROW 24
#define LEGEND_NODES 36
#define LONGEST_LABEL 20

static void append_name(struct text *svg, const char *name, size_t longest)
{
    struct text printable = {0};
    text_append_escaped(&printable, span_of(name));
    /* Names in a fleet tend to differ at the end. */
    size_t start = printable.length > longest ? printable.length - longest + 1 : 0;
    if (start > 0)
        text_printf(svg, "…");
    for (size_t i = start; i < printable.length; i++)
        text_printf(svg, strchr("<>&\"'", printable.data[i]) ? "&#%d;" : "%c", printable.data[i]);
    text_free(&printable);
}

static void draw_side(const struct forecast *forecast, enum forecast_side side, struct text *svg)
{
    const struct placement *placement = forecast->placements[side];
    uint32_t serving = 0;
    for (uint32_t node = 0; node < forecast->node_count; node++)
        serving += forecast->nodes[node].fair_shares[side] > 0;
    text_printf(svg,
                "<g transform=\"translate(%d 255)\" text-anchor=\"middle\">\n<g transform=\"scale(%g)\">\n",
                WIDTH / 4 + (int)side * WIDTH / 2, RING_RADIUS / 100.0);
    placement_draw_ring(placement, forecast->numbers[side], svg);
    text_printf(svg,
                "</g>\n<text y=\"-14\" font-size=\"22\" font-weight=\"bold\">%s</text>\n"
                "<text y=\"12\">%u node%s</text>\n<text y=\"32\">busiest at %.1f%%</text>\n</g>\n",
                side == SIDE_OLD ? "Before" : "After", serving, serving == 1 ? "" : "s",
                100 * forecast_peak(forecast, side));
}

/* Returns the height that it took. */
static int draw_legend(const struct forecast *forecast, struct text *svg)
{
    const int column_width = (WIDTH - 2 * MARGIN) / LEGEND_COLUMNS;
    int count = (int)LESSER(forecast->node_count, LEGEND_NODES);
    int rows = (count + LEGEND_COLUMNS - 1) / LEGEND_COLUMNS;
    for (int i = 0; i < count; i++) {
        const struct forecast_node *node = &forecast->nodes[i];
        int x = MARGIN + i / rows * column_width;
        int y = RINGS_HEIGHT + i % rows * LEGEND_ROW;
        text_printf(svg,
                    "<rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\" rx=\"2\" fill=\"%s\"/>"
                    "<text x=\"%d\" y=\"%d\" font-size=\"12\">",
                    x, y, placement_colour((uint32_t)i).string, x + 18, y + 11);
        append_name(svg, node->name, LONGEST_LABEL);
        int decimals = output_share_decimals(forecast->node_count) - 1;
        text_printf(svg, "<tspan dx=\"8\" fill=\"#667\">%.*f → %.*f%%</tspan></text>\n", decimals,
                    100 * node->shares[SIDE_OLD], decimals, 100 * node->shares[SIDE_NEW]);
    }
    if (forecast->node_count > LEGEND_NODES)
        text_printf(svg, "<text x=\"%d\" y=\"%d\" font-size=\"12\" fill=\"#667\">and %u more nodes</text>\n",
                    MARGIN, RINGS_HEIGHT + rows++ * LEGEND_ROW + 11, forecast->node_count - LEGEND_NODES);
    return rows * LEGEND_ROW;
}

void forecast_draw(const struct forecast *forecasts, size_t count, struct text *svg)
{
    struct text body = {0};
    int height = 0;
    for (size_t i = 0; i < count; i++) {
        const struct forecast *forecast = &forecasts[i];
        text_printf(&body,
                    "<g transform=\"translate(0 %d)\">\n<text x=\"%d\" y=\"38\" font-size=\"18\" "
                    "font-weight=\"bold\">",
                    height, MARGIN);
        append_name(&body, forecast->pool->name, LONGEST_LABEL);
        text_printf(
            &body,
            ": %.3g%% of keys move (least possible %.3g%%)</text>\n<text x=\"%d\" y=\"60\" fill=\"#667\">"
            "Outer band: the owner at points around the ring. Inner band: each node's share. "
            "Routes are not drawn.</text>\n",
            100 * forecast->moved, 100 * forecast->least, MARGIN);
        draw_side(forecast, SIDE_OLD, &body);
        draw_side(forecast, SIDE_NEW, &body);
        height += RINGS_HEIGHT + draw_legend(forecast, &body) + LEGEND_ROW;
        text_printf(&body, "</g>\n");
    }
    text_printf(svg,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
                "font-family=\"sans-serif\" font-size=\"14\" fill=\"#223\">\n"
                "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s</svg>\n",
                WIDTH, height, WIDTH, height, text_string(&body));
    text_free(&body);
}
