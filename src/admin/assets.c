/* Serving the console's files. */
#include "admin/assets.h"

#include "admin/handlers.h"

const struct sen_asset *sen_asset_find(const char *name)
{
    const struct sen_asset *asset = sen_assets;

    while (asset->name && strcmp(asset->name, name) != 0)
        asset++;
    return asset->name ? asset : nullptr;
}

static const char *get_content_type(const char *name)
{
    static const char *const types[][2] = {
        { ".html", "text/html; charset=utf-8" },
        { ".css", "text/css; charset=utf-8" },
        { ".js", "text/javascript; charset=utf-8" },
        { ".svg", "image/svg+xml" },
    };

    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (strcmp(strrchr(name, '.'), types[i][0]) == 0)
            return types[i][1];
    }
    return SEN_CONTENT_TEXT;
}

int sen_serve_asset(sen_admin_request_t *request)
{
    const struct sen_asset *asset =
        sen_asset_find(request->path_arguments[0] ? request->http.path + 1 : "console/index.html");

    if (!asset)
        return sen_reject(request, 404, nullptr, "no such file: %s", request->http.path);
    sen_admin_reply(request, 200, get_content_type(asset->name), asset->bytes, asset->size);
    return 0;
}
