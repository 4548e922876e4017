/* Server reflection, from the descriptors that protoc made of the files in proto/. */
#include "rls/grpc/methods.h"

enum { MAX_FILES = 16, MAX_SERVICES = 8 };

static const uint8_t descriptors[] = {
#include <services.inc>
};

/* A serialized FileDescriptorProto, and the parts of it that lookups need. */
struct proto_file {
    rls_bytes bytes;
    const Sen__FileOutline *outline;
};

/* Returns an array in `arena` that ends with a zeroed element, or NULL if memory ran out. */
static const struct proto_file *unpack_files(struct sen_arena *arena)
{
    const Sen__FileSet *set =
        rls_unpack_message(arena, &sen__file_set__descriptor,
                           (rls_bytes){ sizeof descriptors, (uint8_t *)descriptors });
    struct proto_file *files =
        set ? sen_arena_alloc(arena, (set->n_files + 1) * sizeof *files) : nullptr;
    if (!files)
        return nullptr;
    for (size_t i = 0; i < set->n_files; i++)
        files[i] = (struct proto_file){
            set->files[i], rls_unpack_message(arena, &sen__file_outline__descriptor, set->files[i])
        };
    files[set->n_files] = (struct proto_file){ 0 };
    return arena->out_of_memory ? nullptr : files;
}

/* Returns whether `symbol` is `name` or is nested in it. If so, `rest` is what follows the dot. */
static bool is_in_scope(rls_bytes symbol, rls_bytes name, rls_bytes *rest)
{
    if (symbol.len < name.len || rls_compare_bytes((rls_bytes){ name.len, symbol.data }, name) != 0)
        return false;
    size_t prefix_size = name.len + (symbol.len > name.len);
    *rest = (rls_bytes){ symbol.len - prefix_size, symbol.data + prefix_size };
    return prefix_size == name.len || symbol.data[name.len] == '.';
}

static bool is_in_any_scope(rls_bytes symbol, Sen__Definition *const *definitions, size_t count)
{
    rls_bytes rest;
    for (size_t i = 0; i < count; i++)
        if (is_in_scope(symbol, definitions[i]->name, &rest))
            return true;
    return false;
}

/* Returns the name of the file that defines `symbol`, or an empty name. */
static rls_bytes find_defining_file(const struct proto_file *files, rls_bytes symbol)
{
    for (const Sen__FileOutline *file; (file = files->outline); files++) {
        rls_bytes rest;
        if (is_in_scope(symbol, file->package, &rest) &&
            (is_in_any_scope(rest, file->messages, file->n_messages) ||
             is_in_any_scope(rest, file->enums, file->n_enums) ||
             is_in_any_scope(rest, file->services, file->n_services)))
            return file->name;
    }
    return (rls_bytes){ 0 };
}

/* Adds the file called `name` to `list`, followed by the files that it imports. */
static void add_file(Sen__FileDescriptorResponse *list, const struct proto_file *files,
                     rls_bytes name)
{
    const struct proto_file *file = files;
    while (file->outline && rls_compare_bytes(file->outline->name, name) != 0)
        file++;
    if (!file->outline || list->n_file_descriptor_proto == MAX_FILES)
        return;
    list->file_descriptor_proto[list->n_file_descriptor_proto++] = file->bytes;
    for (size_t i = 0; i < file->outline->n_imports; i++)
        add_file(list, files, file->outline->imports[i]);
}

/* Adds each service to `list`. `storage` has MAX_SERVICES elements. */
static void add_services(Sen__ListServiceResponse *list, Sen__ServiceResponse *storage)
{
    const char *previous = "";
    for (const struct rls_method *method = sen_rls_methods; method->name; method++) {
        if (strcmp(method->service, previous) == 0 || list->n_service == MAX_SERVICES)
            continue;
        previous = method->service;
        sen__service_response__init(storage);
        storage->name = rls_make_bytes(method->service);
        list->service[list->n_service++] = storage++;
    }
}

#define REQUEST_CASE(name) SEN__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define RESPONSE_CASE(name) SEN__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name##_RESPONSE

static void send_response(struct rls_call *call, Sen__ServerReflectionRequest *request,
                          const struct proto_file *files)
{
    Sen__ServerReflectionResponse response = SEN__SERVER_REFLECTION_RESPONSE__INIT;
    Sen__FileDescriptorResponse file_list = SEN__FILE_DESCRIPTOR_RESPONSE__INIT;
    Sen__ListServiceResponse service_list = SEN__LIST_SERVICE_RESPONSE__INIT;
    Sen__ExtensionNumberResponse extensions = SEN__EXTENSION_NUMBER_RESPONSE__INIT;
    Sen__ErrorResponse error = SEN__ERROR_RESPONSE__INIT;
    Sen__ServiceResponse services[MAX_SERVICES];
    service_list.service = (Sen__ServiceResponse *[MAX_SERVICES]){};
    file_list.file_descriptor_proto = (rls_bytes[MAX_FILES]){};

    if (request->message_request_case == REQUEST_CASE(FILE_BY_FILENAME))
        add_file(&file_list, files, request->file_by_filename);
    else if (request->message_request_case == REQUEST_CASE(FILE_CONTAINING_SYMBOL))
        add_file(&file_list, files, find_defining_file(files, request->file_containing_symbol));

    if (file_list.n_file_descriptor_proto > 0) {
        response.message_response_case = RESPONSE_CASE(FILE_DESCRIPTOR);
        response.file_descriptor_response = &file_list;
    } else if (request->message_request_case == REQUEST_CASE(LIST_SERVICES)) {
        add_services(&service_list, services);
        response.message_response_case = RESPONSE_CASE(LIST_SERVICES);
        response.list_services_response = &service_list;
    } else if (request->message_request_case == REQUEST_CASE(ALL_EXTENSION_NUMBERS_OF_TYPE) &&
               find_defining_file(files, request->all_extension_numbers_of_type).len > 0) {
        extensions.base_type_name = request->all_extension_numbers_of_type;
        response.message_response_case = RESPONSE_CASE(ALL_EXTENSION_NUMBERS);
        response.all_extension_numbers_response = &extensions;
    } else {
        error.error_code = RLS_STATUS_NOT_FOUND;
        error.error_message = rls_make_bytes("not found");
        response.message_response_case = RESPONSE_CASE(ERROR);
        response.error_response = &error;
    }
    response.valid_host = request->host;
    response.original_request = request;
    sen_rls_call_send(call, &response.base);
}

void sen_rls_handle_reflection(struct rls_call *call, const ProtobufCMessage *message)
{
    struct sen_arena arena = { 0 };
    const struct proto_file *files = unpack_files(&arena);
    if (files)
        send_response(call, (Sen__ServerReflectionRequest *)message, files);
    else
        sen_rls_call_finish(call, RLS_OUT_OF_MEMORY);
    sen_arena_free(&arena);
}
