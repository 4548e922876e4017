/* The admin's own listening socket, and the HTTP server on it. */
#ifndef SEN_ADMIN_SERVER_H
#define SEN_ADMIN_SERVER_H

#include <sentinel/admin.h>

/* libmicrohttpd reads up to 128 events at a time, and after a full batch it sleeps first. */
#define SEN_MAX_CONNECTIONS 120
#define SEN_MAX_PEER_CONNECTIONS 32 /* only off loopback, where peers have distinct addresses */
#define SEN_MAX_KEEP_ALIVE_CONNECTIONS 100
#define SEN_IDLE_TIMEOUT_S 15U

/* Binds admin->address, and sets listen_fd, port and url. `port` is as in sen_admin_config_t. */
int sen_server_listen(sen_admin_t *admin, int port, sen_error_t *error);

/* Starts the server's thread. */
int sen_server_start(sen_admin_t *admin, sen_error_t *error);

/* Stops the server if it was started, and closes the socket if it is open. */
void sen_server_stop(sen_admin_t *admin);

#endif
