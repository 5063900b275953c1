#include "proxy/feature.h"

extern const struct feature access_feature;
extern const struct feature auth_feature;
extern const struct feature blocking_feature;
extern const struct feature client_feature;
extern const struct feature client_search_feature;
extern const struct feature detour_feature;
extern const struct feature hold_feature;
extern const struct feature hot_detect_feature;
extern const struct feature hot_gate_feature;
extern const struct feature info_feature;
extern const struct feature keyspace_feature;
extern const struct feature publish_feature;
extern const struct feature replication_wait_feature;
extern const struct feature scan_feature;
extern const struct feature scripts_feature;
extern const struct feature server_feature;
extern const struct feature session_feature;
extern const struct feature slowlog_feature;
extern const struct feature stand_in_feature;
extern const struct feature subscribe_feature;
extern const struct feature sweep_feature;
extern const struct feature transaction_feature;

/* clang-format off */
const struct feature *const features[] = {
    &access_feature,
    &auth_feature,
    &blocking_feature,
    &client_feature,
    &client_search_feature,
    &detour_feature,
    &hold_feature,
    &hot_detect_feature,
    &hot_gate_feature,
    &info_feature,
    &keyspace_feature,
    &publish_feature,
    &replication_wait_feature,
    &scan_feature,
    &scripts_feature,
    &server_feature,
    &session_feature,
    &slowlog_feature,
    &stand_in_feature,
    &subscribe_feature,
    &sweep_feature,
    &transaction_feature,
    NULL,
};
/* clang-format on */

void features_view_changed(struct pool *pool, struct view *previous)
{
    for (const struct feature *const *feature = features; *feature; feature++) {
        if ((*feature)->view_changed)
            (*feature)->view_changed(pool, previous);
    }
}

void features_pool_closing(struct pool *pool)
{
    for (const struct feature *const *feature = features; *feature; feature++) {
        if ((*feature)->pool_closing)
            (*feature)->pool_closing(pool);
    }
}

void features_client_reset(struct client *client)
{
    for (const struct feature *const *feature = features; *feature; feature++) {
        if ((*feature)->client_reset)
            (*feature)->client_reset(client);
    }
}
