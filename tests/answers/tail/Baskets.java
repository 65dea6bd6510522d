// SPDX-License-Identifier: GPL-2.0
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Prices baskets, and keeps the latest ones. Argument: port. */
public class Baskets {
    /** A basket is 256 KB, so 64 of them fill an eden of 16 MB. */
    static final int ITEMS = 10900;
    /** Each collection has to copy these, and that makes it long. */
    static final Item[] recent = new Item[12];
    static int served;
    static volatile long total;

    record Item(long code, Item next) {}

    static Item parseBasket() {
        Item first = null;
        for (int i = 0; i < ITEMS; i++)
            first = new Item(i, first);
        return first;
    }

    static long applyDiscounts(long price) {
        for (int i = 0; i < 150000; i++) {
            price ^= price << 13;
            price ^= price >>> 7;
            price ^= price << 17;
        }
        return price;
    }

    static synchronized void remember(Item basket) {
        recent[served++ % recent.length] = basket;
    }

    static void checkOut() {
        Item basket = parseBasket();
        total = applyDiscounts(basket.code());
        remember(basket);
    }

    static void serveCustomer(Socket socket) {
        try (socket) {
            InputStream in = socket.getInputStream();
            OutputStream out = socket.getOutputStream();
            while (in.read() >= 0) {
                checkOut();
                out.write('x');
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static void main(String[] args) throws IOException {
        ExecutorService pool = Executors.newFixedThreadPool(3);
        int port = Integer.parseInt(args[0]);

        try (ServerSocket listener = new ServerSocket(port, 16, InetAddress.getLoopbackAddress())) {
            for (;;) {
                Socket socket = listener.accept();
                pool.execute(() -> serveCustomer(socket));
            }
        }
    }
}
