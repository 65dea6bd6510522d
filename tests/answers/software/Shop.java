// SPDX-License-Identifier: GPL-2.0
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** A server with a pool. Arguments: port, milliseconds for a reload, and for a push of metrics. */
public class Shop {
    static final byte[] DONE = "done\n".getBytes();
    static long reloadMillis;
    static long lookups;

    static void pause(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    static synchronized void reloadPrices() {
        pause(reloadMillis);
    }

    static synchronized void lookUpPrice() {
        lookups++;
    }

    static void pushMetrics(long millis) {
        pause(millis);
    }

    static void serve(Socket socket) {
        try (socket) {
            BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
            for (String line; (line = in.readLine()) != null; ) {
                if (line.equals("reload"))
                    reloadPrices();
                else
                    lookUpPrice();
                socket.getOutputStream().write(DONE);
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static void main(String[] args) throws IOException {
        long pushMillis = Long.parseLong(args[2]);
        ThreadPoolExecutor pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(12);
        ScheduledExecutorService timer = Executors.newScheduledThreadPool(2);

        reloadMillis = Long.parseLong(args[1]);
        pool.prestartAllCoreThreads();
        timer.scheduleAtFixedRate(() -> pushMetrics(pushMillis), 0, 250, TimeUnit.MILLISECONDS);
        try (ServerSocket listener =
                new ServerSocket(Integer.parseInt(args[0]), 50, InetAddress.getLoopbackAddress())) {
            for (;;) {
                Socket socket = listener.accept();
                pool.execute(() -> serve(socket));
            }
        }
    }
}
