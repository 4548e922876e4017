# A rollover copies the head to the ring without sealing it first.
s/if (!head\.is_sealed) {/if (false) {/
