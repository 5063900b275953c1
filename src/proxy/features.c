#include "proxy/feature.h"

extern const struct feature auth_feature;
extern const struct feature session_feature;

const struct feature *const features[] = {
    &auth_feature,
    &session_feature,
    NULL,
};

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
